// Inference for ops/random.yaml.
#pragma once

#include <limits>

#include "schema/rules/copy.h"

namespace wherry::rules {

inline void require_real_range(double low, double high, DType dtype) {
  require(low <= high, "low ({}) must not exceed high ({})", low, high);
  require(std::isfinite(high - low), "the range from {} to {} is not finite", low, high);
  for (const double value : {low, high, high - low}) require_fits(value, dtype);
}

// The dtype must hold every whole number in [low, high).
inline void require_integer_range(int64_t low, int64_t high, DType dtype) {
  require(low < high, "low ({}) must be less than high ({})", low, high);
  constexpr std::array<int64_t, kDTypeCount> kGreatest{1,
                                                       255,
                                                       std::numeric_limits<int32_t>::max(),
                                                       std::numeric_limits<int64_t>::max(),
                                                       1 << 11,
                                                       1 << 8,
                                                       1 << 24,
                                                       int64_t{1} << 53};
  const int64_t greatest = kGreatest.at(static_cast<size_t>(dtype));
  const int64_t least = dtype <= DType::UInt8 ? 0 : -greatest - (is_floating(dtype) ? 0 : 1);
  require(low >= least && high - 1 <= greatest,
          "{} holds the whole numbers from {} to {}, not from {} to {}", dtype, least, greatest,
          low, high - 1);
}

}  // namespace wherry::rules
