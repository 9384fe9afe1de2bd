// The layouts of views.
#pragma once

#include "core/layout.h"

namespace wherry::rules {

// `shape` with its -1, if it has one, chosen to give `numel` elements.
Dims resolved_shape(const Dims& shape, int64_t numel);

Layout viewed(const Layout& x, const Dims& shape);
Layout permuted(const Layout& x, const Dims& dims);
Layout transposed(const Layout& x, int64_t dim0, int64_t dim1);
Layout expanded(const Layout& x, const Dims& shape);
Layout squeezed(const Layout& x, int64_t dim);
Layout unsqueezed(const Layout& x, int64_t dim);
Layout selected(const Layout& x, int64_t dim, int64_t index);
Layout sliced(const Layout& x, int64_t dim, int64_t start, int64_t stop, int64_t step);
Layout diagonal_of(const Layout& x, int64_t offset, int64_t dim1, int64_t dim2);
Layout unfolded(const Layout& x, int64_t dim, int64_t size, int64_t step);
Layout reinterpreted(const Layout& x, DType dtype);

}  // namespace wherry::rules
