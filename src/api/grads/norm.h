// Gradients of the normalizations.
#pragma once

#include <tuple>
#include <utility>

#include "generated/ops.h"

namespace wherry::ops {

inline std::tuple<Tensor, Tensor> rms_norm_gradients(Tensor grad, Tensor x, Tensor weight,
                                                     Tensor rstd, bool need_x, bool need_weight) {
  auto [dx, dweight, dbias] = norm_backward(std::move(grad), std::move(x), std::move(weight),
                                            Tensor(), std::move(rstd), need_x, need_weight, false);
  return {std::move(dx), std::move(dweight)};
}

}  // namespace wherry::ops
