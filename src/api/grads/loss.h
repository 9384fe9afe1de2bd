// The gradient of cross_entropy.
#pragma once

#include <limits>
#include <utility>

#include "api/composite.h"
#include "autograd/autograd.h"

namespace wherry::ops {

inline Tensor cross_entropy_gradient(Tensor grad, Tensor logits, Tensor target, Tensor weight,
                                     Tensor lse, int64_t reduction, int64_t ignore_index,
                                     double label_smoothing) {
  if (!autograd::grad_enabled()) {
    return cross_entropy_backward(std::move(grad), std::move(logits), std::move(target),
                                  std::move(weight), std::move(lse), reduction, ignore_index,
                                  label_smoothing);
  }
  // For a second derivative. An infinite log-sum-exp leaves the kernel only the weighted targets.
  const Tensor endless = full(lse.shape(), std::numeric_limits<double>::infinity(), lse.dtype());
  const Tensor wanted =
      cross_entropy_backward(full(grad.shape(), -1, grad.dtype()), detach(logits), target, weight,
                             endless, reduction, ignore_index, label_smoothing);
  return (softmax(logits, 1) * sum(wanted, {1}, true) - wanted) * reshape(grad, {-1, 1});
}

}  // namespace wherry::ops
