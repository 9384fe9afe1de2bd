// The gradients of batch_norm.
#pragma once

#include <utility>

#include "api/grads/norm.h"
#include "schema/rules/image.h"

namespace wherry::ops {

inline NormGradients batch_norm_gradients(Tensor grad, Tensor x, Tensor weight, Tensor mean,
                                          Tensor rstd, double eps, bool need_x, bool need_weight,
                                          bool need_bias) {
  if (autograd::grad_enabled()) {
    const NormAxes axes{{x.size(0), x.size(1), -1}, {0, 2}, per_channel(x)};
    return differentiable_norm_gradients(grad, x, weight, axes, eps);
  }
  if (!rules::is_channels_last(x.layout())) {
    grad = contiguous(std::move(grad));
  } else if (!rules::is_channels_last(grad.layout())) {
    grad = copy(x, std::move(grad));
  }
  return batch_norm_backward(std::move(grad), std::move(x), std::move(weight), std::move(mean),
                             std::move(rstd), need_x, need_weight, need_bias);
}

}  // namespace wherry::ops
