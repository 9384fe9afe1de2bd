// The vocabulary of `infer`, `shape`, `strides` and `dtypes` in op declarations.
#pragma once

#include <initializer_list>
#include <span>

#include "core/attr.h"
#include "core/layout.h"

namespace wherry::rules {

// Tensors, or lists of them. Absent tensors are skipped.
struct Layouts : std::span<const View> {
  Layouts(const View& one) : std::span<const View>(&one, 1) {}
  Layouts(std::span<const View> many) : std::span<const View>(many) {}
};
using LayoutList = std::initializer_list<Layouts>;

Dims broadcast_shapes(const Dims& a, const Dims& b);
Dims broadcast_all(LayoutList tensors);
template <class... Tensors>
Dims broadcast(const Tensors&... tensors) {
  return broadcast_all({tensors...});
}

// The strides of an elementwise result: dense, in the order of the first input that has the shape.
Dims strides_like(const Dims& shape, LayoutList tensors);

// The shape left by reducing `dims`. An empty list reduces nothing.
Dims reduced(const Dims& shape, const Dims& dims, bool keepdim);

DType first_dtype(std::span<const View> tensors);
// PyTorch's result_type.
DType promote(LayoutList tensors);
// The same, but float32 where that would be an integer or bool.
DType promote_float(LayoutList tensors);
// The dtype that all must have.
DType same(LayoutList tensors);
DType same_float(LayoutList tensors);
// What sums of this dtype are kept in: float32 for the 16-bit floats, int64 for integers and bool.
DType accumulator(DType dtype);

}  // namespace wherry::rules
