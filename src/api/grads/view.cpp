#include "api/grads/view.h"

#include "schema/rules/view.h"

namespace wherry::ops {
namespace {

Tensor part_at(const Tensor& flat, const Layout& layout, int64_t first) {
  return as_strided(flat, layout.shape, layout.strides, layout.offset - first);
}

// Adds each value to the element of `flat` that `layout` puts it at. `flat` starts at `first`.
void scatter_into(const Tensor& flat, const Layout& layout, int64_t first, Tensor values) {
  if (!layout.may_repeat_elements()) {
    copy_(part_at(flat, layout, first), std::move(values));
    return;
  }
  const Tensor places = part_at(arange(flat.numel(), 0, 1, DType::Int64), layout, first);
  index_add_(flat, 0, reshape(places, {-1}), reshape(std::move(values), {-1}));
}

}  // namespace

Dims inverse_permutation(const Dims& dims) {
  Dims inverse = dims;
  for (int64_t i = 0; i < dims.size(); ++i) inverse[dims[i]] = i;
  return inverse;
}

Tensor as_strided_gradient(Tensor grad, const Layout& x, const Layout& view) {
  if (x.numel() == 0 || view.numel() == 0) return zeros(x.shape, x.dtype);
  const int64_t first = std::min(x.offset, view.offset);
  const Dims span{std::max(x.extent().end, view.extent().end) / itemsize(x.dtype) - first};
  Tensor flat = zeros(span, x.dtype);
  scatter_into(flat, view, first, std::move(grad));
  if (x.may_repeat_elements()) {
    // Indices of x that name one element share its gradient.
    const Tensor counts = zeros(span, x.dtype);
    scatter_into(counts, x, first, full(x.shape, 1, x.dtype));
    flat = std::move(flat) / clamp_min(counts, 1);
  }
  return part_at(flat, x, first);
}

Tensor unfold_gradient(Tensor grad, const Layout& x, int64_t dim, int64_t size, int64_t step) {
  const Layout dense = contiguous_layout(x.shape, x.dtype);
  return as_strided_gradient(std::move(grad), dense, rules::unfolded(dense, dim, size, step));
}

}  // namespace wherry::ops
