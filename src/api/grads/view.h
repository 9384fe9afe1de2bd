// The gradients of views.
#pragma once

#include "api/composite.h"

namespace wherry::ops {

Dims inverse_permutation(const Dims& dims);

// Adds `grad` to the part of `total` that `part_of` selects, so that many slices of one tensor
// share one gradient.
template <class PartOf>
Tensor add_to_part(Tensor total, const Layout& layout, Tensor grad, PartOf part_of) {
  const bool is_first = !total;
  Tensor all = or_zeros(std::move(total), layout);
  if (is_first) {
    copy_(part_of(all), std::move(grad));
  } else {
    add_(part_of(all), std::move(grad));
  }
  return all;
}

// For any two layouts of one storage, either of which may name an element more than once.
Tensor as_strided_gradient(Tensor grad, const Layout& x, const Layout& view);
Tensor unfold_gradient(Tensor grad, const Layout& x, int64_t dim, int64_t size, int64_t step);

}  // namespace wherry::ops
