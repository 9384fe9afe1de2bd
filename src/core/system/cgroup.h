// The limits that Linux control groups, of version 1 or 2, put on this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace wherry {

// Each is the tightest over the process's group and its ancestors.
struct CgroupLimits {
  std::optional<int64_t> free_memory;  // The limit, less what is in use and cannot be reclaimed.
  std::optional<int64_t> cpus;         // The quota, rounded up.
};

// `process` is the folder that holds the files `cgroup` and `mountinfo`.
CgroupLimits read_cgroup_limits(const std::string& process = "/proc/self");

// The number that follows `key` at the start of a line, as in /proc/meminfo and memory.stat. With
// no key, the number that the file starts with.
std::optional<int64_t> read_kernel_number(const std::string& file, const std::string& key = "");

}  // namespace wherry
