// The resident memory that is not tensors, read from the kernel mapping by mapping.
#pragma once

#include <cstdint>

namespace wherry::profiler {

struct Footprint {
  int64_t heap = 0;   // Anonymous pages: Python's objects, NumPy's arrays, stacks, generated code.
  int64_t files = 0;  // Libraries and other mapped files.
  int64_t logs = 0;   // The profiler's own buffers.
};

// `heap` includes small blocks. The allocator's own mappings are left out: it marks them with
// MADV_DONTDUMP. Takes about a millisecond, and more with gigabytes of small pages.
Footprint measure_footprint();

}  // namespace wherry::profiler
