// Shapes of matrix products.
#pragma once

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

}  // namespace wherry::rules
