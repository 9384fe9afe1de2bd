#include "core/system/cgroup.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace wherry {
namespace {

bool lists(const std::string& commas, const std::string& word) {
  return ("," + commas + ",").find("," + word + ",") != std::string::npos;
}

// The process's group in the hierarchy that has `controller`; version 2 has the empty name.
std::optional<std::string> group_of(const std::string& process, const std::string& controller) {
  std::ifstream file(process + "/cgroup");
  std::string id, controllers, group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    if (lists(controllers, controller)) return group;
  }
  return std::nullopt;
}

// The folders of that group and of the ancestors that this process can see.
std::vector<std::string> folders_of(const std::string& process, const std::string& controller) {
  const std::optional<std::string> group = group_of(process, controller);
  if (!group) return {};
  std::vector<std::string> folders;
  std::ifstream file(process + "/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string word, root, mount, type, options;
    fields >> word >> word >> word >> root >> mount;
    while (fields >> word && word != "-") continue;
    fields >> type >> word >> options;
    const bool matches =
        controller.empty() ? type == "cgroup2" : type == "cgroup" && lists(options, controller);
    if (root == "/") root.clear();
    if (!matches || !(*group + "/").starts_with(root + "/")) continue;
    // A container has its own group mounted as the top.
    for (std::string below = group->substr(root.size()); below.size() > 1;) {
      folders.push_back(mount + below);
      below.erase(below.rfind('/'));
    }
    folders.push_back(mount);
  }
  return folders;
}

void tighten(std::optional<int64_t>& limit, int64_t value) {
  limit = std::min(limit.value_or(value), value);
}

void limit_memory(CgroupLimits& limits, const std::string& folder, const char* limit_file,
                  const char* usage_file, const std::string& stat_prefix) {
  const std::optional<int64_t> limit = read_kernel_number(folder + limit_file);
  // Version 1 writes "no limit" as a number near 2^63.
  if (!limit || *limit < 0 || *limit > int64_t{1} << 60) return;
  int64_t used = read_kernel_number(folder + usage_file).value_or(0);
  for (const char* cache : {"inactive_file ", "active_file "}) {
    used -= read_kernel_number(folder + "/memory.stat", stat_prefix + cache).value_or(0);
  }
  tighten(limits.free_memory, *limit - std::clamp<int64_t>(used, 0, *limit));
}

void limit_cpus(CgroupLimits& limits, int64_t quota, int64_t period) {
  if (quota > 0 && period > 0) tighten(limits.cpus, (quota - 1) / period + 1);
}

}  // namespace

std::optional<int64_t> read_kernel_number(const std::string& file, const std::string& key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(key)) continue;
    int64_t number = 0;
    if (std::istringstream(line.substr(key.size())) >> number) return number;
    break;
  }
  return std::nullopt;
}

CgroupLimits read_cgroup_limits(const std::string& process) {
  CgroupLimits limits;
  for (const std::string& folder : folders_of(process, "")) {
    limit_memory(limits, folder, "/memory.max", "/memory.current", "");
    limit_memory(limits, folder, "/memory.high", "/memory.current", "");
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(folder + "/cpu.max") >> quota >> period;
    limit_cpus(limits, quota, period);
  }
  for (const std::string& folder : folders_of(process, "memory")) {
    limit_memory(limits, folder, "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_");
  }
  for (const std::string& folder : folders_of(process, "cpu")) {
    limit_cpus(limits, read_kernel_number(folder + "/cpu.cfs_quota_us").value_or(0),
               read_kernel_number(folder + "/cpu.cfs_period_us").value_or(0));
  }
  return limits;
}

}  // namespace wherry
