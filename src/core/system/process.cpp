#include "core/system/process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/error.h"
#include "core/system/cgroup.h"

namespace wherry {

int64_t resident_bytes() {
  // Opened each time: a descriptor kept across a fork would still describe the parent.
  std::array<char, 128> text{};
  const int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  const ssize_t length = descriptor < 0 ? -1 : read(descriptor, text.data(), text.size() - 1);
  if (descriptor >= 0) close(descriptor);
  const size_t space = std::string_view(text.data()).find(' ');
  if (length <= 0 || space == std::string_view::npos) {
    fail(ErrorKind::OS, "cannot read /proc/self/statm, which tells how much memory is in use");
  }
  return std::strtoll(&text[space], nullptr, 10) * sysconf(_SC_PAGESIZE);
}

int64_t resident_peak_bytes() {
  const std::optional<int64_t> kib = read_kernel_number("/proc/self/status", "VmHWM:");
  return kib ? *kib * 1024 : resident_bytes();
}

int64_t system_memory_bytes() {
  struct sysinfo info{};
  sysinfo(&info);
  return static_cast<int64_t>((info.totalram + info.totalswap) * info.mem_unit);
}

int64_t available_memory_bytes() {
  const std::optional<int64_t> kib = read_kernel_number("/proc/meminfo", "MemAvailable:");
  const int64_t bytes = kib ? *kib * 1024 : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, read_cgroup_limits().free_memory.value_or(bytes));
}

int allowed_cpus() {
  std::array<cpu_set_t, 8> sets{};  // One set holds 1,024 CPUs.
  const int64_t cpus = sched_getaffinity(0, sizeof(sets), sets.data()) == 0
                           ? CPU_COUNT_S(sizeof(sets), sets.data())
                           : sysconf(_SC_NPROCESSORS_ONLN);
  const int64_t allowed = std::min(cpus, read_cgroup_limits().cpus.value_or(cpus));
  return static_cast<int>(std::max<int64_t>(allowed, 1));
}

}  // namespace wherry
