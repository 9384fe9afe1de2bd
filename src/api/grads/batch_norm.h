// The gradients of batch_norm.
#pragma once

#include <utility>

#include "api/composite.h"
#include "generated/ops.h"
#include "schema/rules/image.h"

namespace wherry::ops {

inline auto batch_norm_gradients(Tensor grad, Tensor x, Tensor weight, Tensor mean, Tensor rstd,
                                 bool need_x, bool need_weight, bool need_bias) {
  if (!rules::is_channels_last(x.layout())) {
    grad = contiguous(std::move(grad));
  } else if (!rules::is_channels_last(grad.layout())) {
    grad = copy(x, std::move(grad));
  }
  return batch_norm_backward(std::move(grad), std::move(x), std::move(weight), std::move(mean),
                             std::move(rstd), need_x, need_weight, need_bias);
}

}  // namespace wherry::ops
