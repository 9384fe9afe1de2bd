#include "api/composite.h"

#include "schema/rules/view.h"

namespace wherry {

Tensor operator+(Tensor a, Tensor b) { return ops::add(std::move(a), std::move(b)); }
Tensor operator-(Tensor a, Tensor b) { return ops::sub(std::move(a), std::move(b)); }
Tensor operator*(Tensor a, Tensor b) { return ops::mul(std::move(a), std::move(b)); }
Tensor operator/(Tensor a, Tensor b) { return ops::div(std::move(a), std::move(b)); }
Tensor operator-(Tensor x) { return ops::neg(std::move(x)); }

namespace ops {

Tensor reshape(Tensor x, const Dims& shape) {
  Dims resolved;
  try {
    resolved = rules::resolved_shape(shape, x.numel());
  } catch (Error& error) {
    error.prepend("reshape: ");
    throw;
  }
  if (!view_strides(x.layout(), resolved)) x = contiguous(std::move(x));
  return view(std::move(x), resolved);
}

Tensor contiguous(Tensor x) {
  if (x.layout().is_contiguous()) return x;
  Tensor result = zeros(x.shape(), x.dtype());
  return copy_(std::move(result), std::move(x));
}

Tensor to(Tensor x, DType dtype) { return x.dtype() == dtype ? x : cast(std::move(x), dtype); }

Tensor clone(Tensor x) {
  const DType dtype = x.dtype();
  return cast(std::move(x), dtype);
}

Tensor sum_to(Tensor x, const Dims& shape) {
  if (x.shape() == shape) return x;
  const int64_t lead = x.ndim() - shape.size();
  require(lead >= 0, "sum_to: {} cannot be summed to {}", x.shape(), shape);
  Dims dims;
  for (int64_t dim = 0; dim < x.ndim(); ++dim) {
    const int64_t wanted = dim < lead ? 1 : shape[dim - lead];
    if (wanted == x.shape()[dim]) continue;
    require(wanted == 1, "sum_to: {} cannot be summed to {}", x.shape(), shape);
    dims.push_back(dim);
  }
  if (!dims.empty()) x = sum(std::move(x), dims, true);
  return reshape(std::move(x), shape);
}

Tensor zeros(const Dims& shape, DType dtype) {
  return constant_tensor(contiguous_layout(shape, dtype));
}

Tensor or_zeros(Tensor total, const Layout& layout) {
  if (total) return total.is_sole_owner() ? std::move(total) : clone(std::move(total));
  const Dims strides = layout.may_repeat_elements()
                           ? contiguous_strides(layout.shape)
                           : dense_strides_like(layout.shape, layout.strides);
  return constant_tensor(strided_layout(layout.shape, strides, layout.dtype));
}

Tensor narrow(Tensor x, int64_t dim, int64_t start, int64_t length) {
  return slice(std::move(x), dim, start, start + length);
}

Tensor t(Tensor x) { return transpose(std::move(x), -2, -1); }

Tensor fold_rows(Tensor x) {
  if (x.ndim() == 2) return x;
  const Dims shape{x.shape().first(x.ndim() - 1).product(), x.size(-1)};
  return reshape(std::move(x), shape);
}

}  // namespace ops
}  // namespace wherry
