// Shapes of matrix products.
#pragma once

#include "schema/rules/quantized.h"
#include "schema/rules/row.h"

namespace wherry::rules {

inline Dims product_shape(const View& a, const View& b, const View& addend) {
  require(a.ndim() >= 2 && b.ndim() >= 2, "both must be matrices: a is {} and b is {}", a.shape,
          b.shape);
  require(a.shape[-1] == b.shape[-2], "the inner sizes differ: a is {} and b is {}", a.shape,
          b.shape);
  require(a.dtype != DType::Bool, "bool matrices cannot be multiplied; convert them first");
  Dims shape = broadcast_shapes(a.shape.first(a.ndim() - 2), b.shape.first(b.ndim() - 2));
  shape.push_back(a.shape[-2]);
  shape.push_back(b.shape[-1]);
  require(!addend || broadcasts_to(addend.shape, shape),
          "the addend is {}, which does not broadcast to the product's {}", addend.shape, shape);
  return shape;
}

// The product of a transposed addend is transposed too, so that it can lie on the addend.
inline Dims product_strides(const Dims& shape, const View& addend) {
  Dims strides = contiguous_strides(shape);
  if (!addend || addend.shape != shape) return strides;
  const Dims transposed = strides.with(-2, 1).with(-1, shape[-2]);
  return addend.strides == transposed ? transposed : strides;
}

inline Dims linear_shape(const View& x, const View& weight, const View& bias, const View& addend) {
  require(x.ndim() >= 1 && weight.ndim() == 2,
          "the input needs a dimension and the weight two: x is {} and weight is {}", x.shape,
          weight.shape);
  require(x.shape[-1] == weight.shape[1], "the inner sizes differ: x is {} and weight is {}",
          x.shape, weight.shape);
  require(x.dtype != DType::Bool, "bool matrices cannot be multiplied; convert them first");
  require(!bias || (bias.ndim() == 1 && bias.shape[0] == weight.shape[0]),
          "the bias is {}, but the weight {} has {} outputs", bias.shape, weight.shape,
          weight.shape[0]);
  const Dims shape = x.shape.with(-1, weight.shape[0]);
  require(!addend || addend.shape == shape, "the addend is {}, but the result is {}", addend.shape,
          shape);
  return shape;
}

inline Dims quantized_linear_shape(const View& x, const View& blocks, int64_t type,
                                   const View& bias, const View& addend, bool transposed) {
  require_narrow_float(x);
  require_mixable(x, {bias, addend});
  require(blocks.ndim() == 2, "the weight must have two dimensions, but blocks is {}", blocks);
  const Dims shape = unpacked_shape(blocks, type);
  const View weight{contiguous_layout(transposed ? Dims{shape[1], shape[0]} : shape, x.dtype)};
  return linear_shape(x, weight, bias, addend);
}

// Products in 16-bit integers give a scale to each block of so many values of a row.
inline constexpr int64_t kIntegerBlock = 256;
inline constexpr int64_t kIntegerPadding = 32;

// The 32-bit cells of such a row: for each block, its scale and then its values in pairs.
constexpr int64_t integer_cells(int64_t depth) {
  return (depth + kIntegerBlock - 1) / kIntegerBlock +
         (depth + kIntegerPadding - 1) / kIntegerPadding * kIntegerPadding / 2;
}

inline Dims integer_rows_shape(const View& x) {
  require(x.ndim() >= 1 && x.dtype == DType::Float32, "x must be rows of float32, but is {}", x);
  return x.shape.with(-1, integer_cells(x.shape[-1]));
}

inline Dims fused_linear_shape(const View& x, const View& weight, const View& bias,
                               const View& addend, const View& thin_x, const View& thin_weight,
                               const View& packed_x, int64_t type, bool transposed) {
  require(x.dtype == DType::Float32, "x must be float32, but is {}", x);
  require_mixable(x, {bias, addend, thin_weight});
  if (type == 0) require_mixable(x, {weight});
  const Dims shape = type == 0 ? linear_shape(x, weight, bias, addend)
                               : quantized_linear_shape(x, weight, type, bias, addend, transposed);
  if (packed_x) require_layout("packed_x", packed_x, integer_rows_shape(x), DType::Int32);
  if (!thin_x && !thin_weight) return shape;
  require(thin_x && thin_weight && thin_x.dtype == x.dtype &&
              linear_shape(thin_x, thin_weight, {}, {}) == shape,
          "the thin product of {} and {} must give float32{}", thin_x, thin_weight, shape);
  return shape;
}

}  // namespace wherry::rules
