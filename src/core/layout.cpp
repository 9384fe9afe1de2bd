#include "core/layout.h"

namespace wherry {
namespace {

// The dimensions, innermost first. A later one counts as inner when strides tie.
Dims inner_to_outer(const Dims& shape, const Dims& strides) {
  Dims order;
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    order.push_back(dim);
    for (int64_t i = order.size() - 1; i > 0; --i) {
      const int64_t before = order[i - 1];
      const bool inner = strides[dim] < strides[before] ||
                         (strides[dim] == strides[before] && shape[dim] < shape[before]);
      if (!inner) break;
      std::swap(order[i], order[i - 1]);
    }
  }
  return order;
}

}  // namespace

int64_t Layout::size(int64_t dim) const {
  require_index(ndim() > 0, "dimension {} was named, but the tensor has none", dim);
  return shape[wrap_dim(dim, ndim())];
}

ByteRange Layout::extent() const {
  const int64_t begin = offset * itemsize(dtype);
  int64_t last = 0;
  for (int64_t dim = 0; dim < ndim(); ++dim) {
    if (shape[dim] == 0) return {begin, begin};
    last += (shape[dim] - 1) * strides[dim];
  }
  return {begin, begin + (last + 1) * itemsize(dtype)};
}

bool Layout::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t dim = ndim() - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != expected) return numel() == 0;
    expected *= shape[dim];
  }
  return true;
}

bool Layout::is_dense() const {
  return is_contiguous() || (extent().size() == nbytes() && !may_repeat_elements());
}

bool Layout::may_repeat_elements() const {
  if (is_contiguous()) return false;
  int64_t reach = 0;
  for (const int64_t dim : inner_to_outer(shape, strides)) {
    if (shape[dim] == 1) continue;
    if (strides[dim] <= reach) return true;
    reach += (shape[dim] - 1) * strides[dim];
  }
  return false;
}

Dims contiguous_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    require(!__builtin_mul_overflow(stride, std::max<int64_t>(shape[dim], 1), &stride),
            "the size of shape {} overflows 64 bits", shape);
  }
  return strides;
}

Dims dense_strides_like(const Dims& shape, const Dims& strides) {
  Dims result = shape;
  int64_t stride = 1;
  for (const int64_t dim : inner_to_outer(shape, strides)) {
    result[dim] = stride;
    stride = checked_product(stride, std::max<int64_t>(shape[dim], 1));
  }
  return result;
}

Layout contiguous_layout(const Dims& shape, DType dtype) {
  return strided_layout(shape, contiguous_strides(shape), dtype);
}

Layout strided_layout(const Dims& shape, const Dims& strides, DType dtype, int64_t offset) {
  require(shape.size() == strides.size(), "shape {} and strides {} differ in length", shape,
          strides);
  require(offset >= 0, "the storage offset {} is negative", offset);
  int64_t bytes = itemsize(dtype);
  int64_t reach = checked_sum(offset, 1);
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    require(shape[dim] >= 0, "shape {} has a negative size", shape);
    require(strides[dim] >= 0, "strides {} are negative", strides);
    const int64_t count = std::max<int64_t>(shape[dim], 1);
    require(!__builtin_mul_overflow(bytes, count, &bytes),
            "the size of a {} tensor of shape {} overflows 64 bits", dtype, shape);
    reach = checked_sum(reach, checked_product(count - 1, strides[dim]));
  }
  checked_product(reach, itemsize(dtype));
  return {.shape = shape, .strides = strides, .offset = offset, .dtype = dtype, .present = true};
}

std::optional<Dims> view_strides(const Layout& layout, const Dims& shape) {
  if (shape == layout.shape) return layout.strides;
  if (layout.is_contiguous()) return contiguous_strides(shape);
  // From the innermost dimension outwards, carve each new dimension from a run of old ones that
  // step evenly through memory.
  Dims strides = shape;
  int64_t old = layout.ndim() - 1;
  int64_t left = 1;
  int64_t stride = 1;
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    for (; left % shape[dim] != 0; --old) {
      if (layout.shape[old] == 1) continue;
      if (left == 1) stride = layout.strides[old];
      if (layout.strides[old] != stride * left) return std::nullopt;
      left *= layout.shape[old];
    }
    strides[dim] = stride;
    stride *= shape[dim];
    left /= shape[dim];
  }
  return strides;
}

bool same_elements(const Layout& a, const Layout& b) {
  if (a.offset != b.offset || itemsize(a.dtype) != itemsize(b.dtype) || a.shape != b.shape) {
    return false;
  }
  for (int64_t dim = 0; dim < a.ndim(); ++dim) {
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

std::string to_string(const Layout& layout) {
  return layout ? fmt::format("{}{}", layout.dtype, layout.shape) : "None";
}

}  // namespace wherry
