// The gradient of ops that pick elements and say where they were.
#pragma once

#include "api/grads/reduce.h"

namespace wherry::ops {

inline Tensor send_back(Tensor grad, Tensor indices, const Dims& shape, int64_t dim) {
  const DType dtype = grad.dtype();
  return scatter_add(zeros(shape, dtype), dim, std::move(indices), std::move(grad));
}

}  // namespace wherry::ops
