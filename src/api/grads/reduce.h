// The gradients of the reductions.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "api/composite.h"
#include "schema/rules.h"

namespace wherry::ops {

// A reduction's result as keepdim gives it.
inline Tensor kept(Tensor result, const Dims& shape, const Dims& dims) {
  return reshape(std::move(result), rules::reduced(shape, dims, true));
}

inline Tensor spread(Tensor result, const Dims& shape, const Dims& dims) {
  return expand(kept(std::move(result), shape, dims), shape);
}

// How many elements go into each result.
inline int64_t count_in(const Dims& shape, const Dims& dims) {
  int64_t count = 1;
  for (int64_t dim = 0; dim < shape.size(); ++dim) count *= dims.contains(dim) ? shape[dim] : 1;
  return count;
}

// a / b, but zero where b is.
inline Tensor over(const Tensor& a, const Tensor& b) { return masked_fill(a / b, eq(b, 0), 0); }

// Equal extremes share the gradient.
inline Tensor extreme_gradient(const Tensor& grad, const Tensor& x, const Tensor& extreme,
                               const Dims& dims) {
  const Tensor reached = eq(x, kept(extreme, x.shape(), dims));
  return (kept(grad, x.shape(), dims) / sum(reached, dims, true)) * reached;
}

// Each element's gradient is the product of the others, which division gives only without zeros.
inline Tensor prod_gradient(const Tensor& grad, const Tensor& x, const Dims& dims) {
  const Tensor is_zero = eq(x, 0);
  const Tensor factors = masked_fill(x, is_zero, 1);
  const Tensor others_have_zero = gt(sum(is_zero, dims, true), is_zero);
  return kept(grad, x.shape(), dims) *
         masked_fill(prod(factors, dims, true) / factors, others_have_zero, 0);
}

inline Tensor var_gradient(const Tensor& grad, const Tensor& x, const Dims& dims,
                           double correction) {
  const double freedom = std::max(static_cast<double>(count_in(x.shape(), dims)) - correction, 0.0);
  return (x - mean(x, dims, true)) * (kept(grad, x.shape(), dims) * 2 / freedom);
}

inline Tensor norm_gradient(const Tensor& result_grad, const Tensor& x, const Tensor& result,
                            const Dims& dims, double ord) {
  const Tensor grad = kept(result_grad, x.shape(), dims);
  const Tensor norm = kept(result, x.shape(), dims);
  if (ord == 0) return zeros(x.shape(), x.dtype());
  if (ord == 1) return sign(x) * grad;
  if (ord == 2) return masked_fill(x / norm, eq(norm, 0), 0) * grad;
  if (std::isinf(ord)) {
    const Tensor reached = logical_or(eq(abs(x), norm), ne(x, x));
    return sign(x) * ((grad / sum(reached, dims, true)) * reached);
  }
  const Tensor slope = sign(x) * pow(abs(x), ord - 1);
  if (ord < 1) return masked_fill(slope, eq(x, 0), 0) * grad * pow(norm, 1 - ord);
  return slope * masked_fill(grad / pow(norm, ord - 1), eq(norm, 0), 0);
}

}  // namespace wherry::ops
