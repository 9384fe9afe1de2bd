// Gradients of matrix products. Each is laid out as its operand is and added into `total`, so
// that no gradient is copied, and a matrix shared by a batch gets no batch of gradients.
#pragma once

#include <utility>

#include "api/composite.h"
#include "generated/ops.h"

namespace wherry::ops {

// total + left @ right, as the gradient of `operand`.
inline Tensor product_gradient(Tensor left, Tensor right, const Layout& operand, Tensor total) {
  const auto product = [&](Tensor a, Tensor b, Tensor addend) {
    return matmul_as(std::move(a), std::move(b), std::move(addend), operand.dtype);
  };
  const Dims& outer = left.ndim() >= right.ndim() ? left.shape() : right.shape();
  if (outer.first(outer.size() - 2) != operand.shape.first(operand.ndim() - 2)) {
    Tensor summed = sum_to(product(std::move(left), std::move(right), Tensor()), operand.shape);
    return total ? std::move(total) + std::move(summed) : summed;
  }
  const bool transposed = operand.strides[-2] == 1 && operand.strides[-1] > 1;
  if (total || !transposed) return product(std::move(left), std::move(right), std::move(total));
  return t(product(t(std::move(right)), t(std::move(left)), Tensor()));
}

inline Tensor matmul_left_gradient(Tensor grad, Tensor b, const Layout& a, Tensor total) {
  return product_gradient(std::move(grad), t(std::move(b)), a, std::move(total));
}

inline Tensor matmul_right_gradient(Tensor grad, Tensor a, const Layout& b, Tensor total) {
  if (b.ndim() == 2) {
    a = fold_rows(std::move(a));
    grad = fold_rows(std::move(grad));
  }
  return product_gradient(t(std::move(a)), std::move(grad), b, std::move(total));
}

inline Tensor linear_weight_gradient(Tensor grad, Tensor x, const Layout& weight, Tensor total) {
  return product_gradient(t(fold_rows(std::move(grad))), fold_rows(std::move(x)), weight,
                          std::move(total));
}

}  // namespace wherry::ops
