// Parts of the gradients in ops/binary.yaml.
#pragma once

#include <utility>

#include "api/composite.h"

namespace wherry::ops {

inline Tensor scaled(Tensor x, Scalar factor) {
  return factor.as<double>() == 1 ? x : mul(std::move(x), factor);
}

inline Scalar negated(Scalar value) { return -value.as<double>(); }

// The derivative of power = a^b by b, taken as zero where a is zero and b is not negative.
inline Tensor pow_exponent_slope(const Tensor& a, const Tensor& b, const Tensor& power) {
  return where(logical_and(eq(a, 0), ge(b, 0)), 0, power * log(to(a, power.dtype())));
}

}  // namespace wherry::ops
