// Parts of the gradients in ops/scatter.yaml.
#pragma once

#include "api/composite.h"

namespace wherry::ops {

// The gradient that each element which reaches its result's extreme gets.
inline Tensor tie_share(const Tensor& grad, const Tensor& x, int64_t dim, const Tensor& index,
                        const Tensor& src, const Tensor& result) {
  const Tensor reached = to(eq(src, gather(result, dim, index)), DType::Int32);
  return grad / scatter_add(to(eq(x, result), DType::Int32), dim, index, reached);
}

// Each element of src gets the product of the others that meet it.
inline Tensor scatter_prod_gradient(const Tensor& grad, const Tensor& x, int64_t dim,
                                    const Tensor& index, const Tensor& src) {
  const Tensor is_zero = eq(src, 0);
  const Tensor factors = masked_fill(src, is_zero, 1);
  const Tensor zero_counts =
      scatter_add(zeros(x.shape(), DType::Int32), dim, index, to(is_zero, DType::Int32));
  const Tensor all = gather(grad * scatter_prod(x, dim, index, factors), dim, index);
  return masked_fill(all / factors, gt(gather(zero_counts, dim, index), is_zero), 0);
}

}  // namespace wherry::ops
