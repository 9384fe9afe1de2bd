// Parts of the gradients in ops/trig.yaml.
#pragma once

#include "api/composite.h"

namespace wherry::ops {

// Zero at the origin.
inline Tensor inverse_square_length(const Tensor& a, const Tensor& b) {
  const Tensor square = a * a + b * b;
  return masked_fill(reciprocal(square), eq(square, 0), 0);
}

}  // namespace wherry::ops
