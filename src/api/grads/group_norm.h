// The gradients of group_norm.
#pragma once

#include <utility>

#include "api/grads/norm.h"

namespace wherry::ops {

inline NormGradients group_norm_gradients(Tensor grad, Tensor x, Tensor weight, Tensor mean,
                                          Tensor rstd, double eps, bool need_x, bool need_weight,
                                          bool need_bias) {
  if (autograd::grad_enabled()) {
    const NormAxes axes{mean.shape() + Dims{-1}, {2}, per_channel(x)};
    return differentiable_norm_gradients(grad, x, weight, axes, eps);
  }
  return group_norm_backward(std::move(grad), std::move(x), std::move(weight), std::move(mean),
                             std::move(rstd), need_x, need_weight, need_bias);
}

}  // namespace wherry::ops
