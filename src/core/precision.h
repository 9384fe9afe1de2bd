// How exactly products of float32 are computed: a setting of the whole process.
#pragma once

#include <atomic>
#include <cstdint>

namespace wherry {

// Highest multiplies in float32. The others permit 16-bit integers.
enum class Precision : uint8_t { Highest, High, Medium };

// An op takes the value that this has when it is called, even if it runs later, in a plan.
inline std::atomic<Precision> matmul_precision{Precision::Highest};

}  // namespace wherry
