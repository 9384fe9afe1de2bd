// What the operating system says of this process, and byte sizes as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wherry {

int64_t resident_bytes();          // VmRSS; cheap enough for every call of a small step.
int64_t resident_peak_bytes();     // VmHWM
int64_t system_memory_bytes();     // Physical memory and swap.
int64_t available_memory_bytes();  // What is free to take, within the cgroup's limit.
int allowed_cpus();                // By affinity and by the cgroup's quota.

// "2GiB", "2 GB", "2g", "1.5G", "2048MiB". Anything else is a ValueError that shows the forms.
// GB is 10^9 bytes; GiB and G are 2^30. A number with no unit is bytes, if it is at least 2^20.
int64_t parse_size(std::string_view text);
std::string format_size(int64_t bytes);  // "1.83 GiB", "475 MiB"
// The same, rounded up: for a size that someone may type back in as a budget.
std::string format_size_up(int64_t bytes);

}  // namespace wherry
