// Parts of the gradients in ops/unary.yaml.
#pragma once

#include <numbers>

#include "api/composite.h"

namespace wherry::ops {

inline Tensor erf_slope(const Tensor& x) { return exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi); }

}  // namespace wherry::ops
