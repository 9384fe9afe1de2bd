#include "schema/rules.h"

#include <array>

namespace wherry::rules {
namespace {

template <class Visit>
void for_each_present(LayoutList tensors, Visit visit) {
  for (const Layouts& group : tensors) {
    for (const View& tensor : group) {
      if (tensor) visit(tensor);
    }
  }
}

}  // namespace

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (int64_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    require(a[-i] == b[-i] || a[-i] == 1 || b[-i] == 1,
            "shapes {} and {} do not broadcast: sizes {} and {} differ", a, b, a[-i], b[-i]);
    result[-i] = a[-i] == 1 ? b[-i] : a[-i];
  }
  return result;
}

Dims broadcast_all(LayoutList tensors) {
  Dims shape;
  for_each_present(tensors, [&](const View& x) { shape = broadcast_shapes(shape, x.shape); });
  return shape;
}

Dims strides_like(const Dims& shape, LayoutList tensors) {
  const View* model = nullptr;
  for_each_present(tensors, [&](const View& x) {
    if (model == nullptr && x.shape == shape && !x.may_repeat_elements()) model = &x;
  });
  if (model == nullptr || model->is_contiguous()) return contiguous_strides(shape);
  return dense_strides_like(shape, model->strides);
}

Dims reduced(const Dims& shape, const Dims& dims, bool keepdim) {
  Dims result;
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    if (!dims.contains(dim)) {
      result.push_back(shape[dim]);
    } else if (keepdim) {
      result.push_back(1);
    }
  }
  return result;
}

DType first_dtype(std::span<const View> tensors) {
  require(!tensors.empty(), "expected at least one tensor, and the list is empty");
  return tensors[0].is_number ? promote({tensors[0]}) : tensors[0].dtype;
}

DType promote(LayoutList tensors) {
  // Tensors with dimensions outrank those without, which outrank numbers. A lower rank counts
  // only if its category is higher.
  std::array<std::optional<DType>, 3> ranks;
  for_each_present(tensors, [&](const View& x) {
    auto& rank = ranks.at(x.is_number ? 2 : static_cast<size_t>(x.ndim() == 0));
    const DType dtype = x.is_number && is_floating(x.dtype) ? DType::Float32 : x.dtype;
    rank = rank ? promote_types(*rank, dtype) : dtype;
  });
  std::optional<DType> result;
  for (const auto& rank : ranks) {
    if (rank && (!result || category(*rank) > category(*result))) result = rank;
  }
  if (!result) fail(ErrorKind::Runtime, "expected at least one tensor, and got none");
  return *result;
}

DType promote_float(LayoutList tensors) {
  const DType dtype = promote(tensors);
  return is_floating(dtype) ? dtype : DType::Float32;
}

DType same(LayoutList tensors) {
  const DType dtype = promote(tensors);
  for_each_present(tensors, [&](const View& x) {
    require(x.dtype == dtype, "expected tensors of one dtype, got {} and {}", x.dtype, dtype);
  });
  return dtype;
}

DType same_float(LayoutList tensors) {
  const DType dtype = same(tensors);
  require(is_floating(dtype), "expected a floating-point tensor, got {}", dtype);
  return dtype;
}

DType accumulator(DType dtype) {
  return is_floating(dtype) ? std::max(dtype, DType::Float32) : DType::Int64;
}

}  // namespace wherry::rules
