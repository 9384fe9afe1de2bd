#include "schema/rules/view.h"

namespace wherry::rules {

Dims resolved_shape(const Dims& shape, int64_t numel) {
  const auto* unknown = std::find(shape.begin(), shape.end(), -1);
  const bool infers = unknown != shape.end();
  Dims result = infers ? shape.with(unknown - shape.begin(), 1) : shape;
  for (const int64_t size : result) {
    require(size >= 0, "shape {} is invalid: one size may be -1, and none below", shape);
  }
  const int64_t known = result.product();
  require(infers ? known > 0 && numel % known == 0 : known == numel,
          "shape {} is invalid for an input of {} elements", shape, numel);
  if (infers) result[unknown - shape.begin()] = numel / known;
  return result;
}

Layout viewed(const Layout& x, const Dims& shape) {
  const Dims resolved = resolved_shape(shape, x.numel());
  const auto strides = view_strides(x, resolved);
  if (!strides) {
    fail(ErrorKind::Runtime, "shape {} with strides {} cannot be viewed as {}; use reshape()",
         x.shape, x.strides, resolved);
  }
  return strided_layout(resolved, *strides, x.dtype, x.offset);
}

Layout permuted(const Layout& x, const Dims& dims) {
  require(dims.size() == x.ndim(), "{} does not order the {} dimensions of {}", dims, x.ndim(),
          x.shape);
  Layout out = x;
  for (int64_t i = 0; i < dims.size(); ++i) {
    out.shape[i] = x.shape[dims[i]];
    out.strides[i] = x.strides[dims[i]];
  }
  return out;
}

Layout transposed(const Layout& x, int64_t dim0, int64_t dim1) {
  Layout out = x;
  std::swap(out.shape[dim0], out.shape[dim1]);
  std::swap(out.strides[dim0], out.strides[dim1]);
  return out;
}

Layout expanded(const Layout& x, const Dims& shape) {
  const int64_t added = shape.size() - x.ndim();
  require(added >= 0, "{} cannot expand to {}, which has fewer dimensions", x.shape, shape);
  Dims sizes = shape;
  Dims strides = Dims::filled(shape.size(), 0);
  for (int64_t dim = 0; dim < x.ndim(); ++dim) {
    int64_t& size = sizes[added + dim];
    if (size == -1) size = x.shape[dim];
    require(size == x.shape[dim] || x.shape[dim] == 1,
            "{} cannot expand to {}: only a size of 1 can grow", x.shape, shape);
    if (size == x.shape[dim]) strides[added + dim] = x.strides[dim];
  }
  return strided_layout(sizes, strides, x.dtype, x.offset);
}

Layout squeezed(const Layout& x, int64_t dim) {
  return x.ndim() > 0 && x.shape[dim] == 1 ? selected(x, dim, 0) : x;
}

Layout unsqueezed(const Layout& x, int64_t dim) {
  const int64_t at = wrap_dim(dim, x.ndim() + 1);
  Layout out = x;
  out.shape = x.shape.inserted(at, 1);
  out.strides = x.strides.inserted(at, at < x.ndim() ? x.shape[at] * x.strides[at] : 1);
  return out;
}

Layout selected(const Layout& x, int64_t dim, int64_t index) {
  const int64_t size = x.size(dim);
  require_index(index >= -size && index < size,
                "index {} is out of bounds for dimension {} with size {}", index, dim, size);
  Layout out = x;
  out.offset += (index < 0 ? index + size : index) * x.strides[dim];
  out.shape = x.shape.without(dim);
  out.strides = x.strides.without(dim);
  return out;
}

Layout sliced(const Layout& x, int64_t dim, int64_t start, int64_t stop, int64_t step) {
  require_value(step > 0, "the step must be greater than zero, and is {}", step);
  const int64_t size = x.size(dim);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  stop = std::clamp<int64_t>(stop < 0 ? stop + size : stop, start, size);
  Layout out = x;
  out.offset += start * x.strides[dim];
  out.shape[dim] = stop == start ? 0 : (stop - start - 1) / step + 1;
  out.strides[dim] *= std::min(step, std::max<int64_t>(size, 1));
  return out;
}

Layout diagonal_of(const Layout& x, int64_t offset, int64_t dim1, int64_t dim2) {
  require(dim1 != dim2, "the two dimensions are both {}", dim1);
  const int64_t rows = x.shape[dim1];
  const int64_t columns = x.shape[dim2];
  offset = std::clamp(offset, -rows, columns);
  const int64_t length =
      offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  const auto [low, high] = std::minmax(dim1, dim2);
  Layout out = x;
  if (length > 0) out.offset += offset >= 0 ? offset * x.strides[dim2] : -offset * x.strides[dim1];
  out.shape = x.shape.without(high).without(low) + Dims{length};
  out.strides = x.strides.without(high).without(low) + Dims{x.strides[dim1] + x.strides[dim2]};
  return out;
}

Layout unfolded(const Layout& x, int64_t dim, int64_t size, int64_t step) {
  const int64_t length = x.ndim() == 0 ? 1 : x.shape[dim];
  require(size >= 0 && size <= length, "a window of {} does not fit dimension {} of {}", size, dim,
          x.shape);
  require(step > 0, "the step must be greater than zero, and is {}", step);
  if (x.ndim() == 0) return strided_layout({size}, {1}, x.dtype, x.offset);
  return strided_layout(
      x.shape.with(dim, (length - size) / step + 1) + Dims{size},
      x.strides.with(dim, checked_product(x.strides[dim], step)) + Dims{x.strides[dim]}, x.dtype,
      x.offset);
}

Layout reinterpreted(const Layout& x, DType dtype) {
  Layout out = x;
  out.dtype = dtype;
  if (itemsize(dtype) == itemsize(x.dtype)) return out;
  require(x.ndim() > 0 && (x.strides[-1] == 1 || x.shape[-1] <= 1),
          "to view {} as {}, its last dimension must exist and have stride 1", x, dtype);
  const auto rescale = [&](int64_t& elements) {
    const int64_t bytes = elements * itemsize(x.dtype);
    require(bytes % itemsize(dtype) == 0,
            "to view {} as {}, its rows must start and end on multiples of {} bytes", x, dtype,
            itemsize(dtype));
    elements = bytes / itemsize(dtype);
  };
  rescale(out.offset);
  rescale(out.shape[-1]);
  for (int64_t dim = 0; dim + 1 < x.ndim(); ++dim) rescale(out.strides[dim]);
  out.strides[-1] = 1;
  return out;
}

}  // namespace wherry::rules
