// Gradients of convolutions.
#pragma once

#include <utility>

#include "generated/ops.h"

namespace wherry::ops {

inline Tensor channel_sums(Tensor images) {
  Dims others{0};
  for (int64_t dim = 2; dim < images.ndim(); ++dim) others.push_back(dim);
  return sum(std::move(images), others);
}

}  // namespace wherry::ops
