// Ops made of other ops, and arithmetic on tensors. This includes every declared op.
#pragma once

#include "generated/ops.h"

namespace wherry {

Tensor operator+(Tensor a, Tensor b);
Tensor operator-(Tensor a, Tensor b);
Tensor operator*(Tensor a, Tensor b);
Tensor operator/(Tensor a, Tensor b);
Tensor operator-(Tensor x);

namespace ops {

// A view where the strides allow one, or else a copy.
Tensor reshape(Tensor x, const Dims& shape);
// These two give x itself if it is already what is asked for.
Tensor contiguous(Tensor x);
Tensor to(Tensor x, DType dtype);
Tensor clone(Tensor x);
// Undoes broadcasting.
Tensor sum_to(Tensor x, const Dims& shape);
Tensor zeros(const Dims& shape, DType dtype = DType::Float32);
// A tensor that the caller may write to: `total`, a copy of it, or zeros if it is absent.
Tensor or_zeros(Tensor total, const Layout& layout);
Tensor narrow(Tensor x, int64_t dim, int64_t start, int64_t length);
// Swaps the last two dimensions.
Tensor t(Tensor x);
// [..., n] as [rows, n].
Tensor fold_rows(Tensor x);

}  // namespace ops
}  // namespace wherry
