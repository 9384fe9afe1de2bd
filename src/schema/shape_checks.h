// Checks of shapes that several families of ops share.
#pragma once

#include "schema/rules.h"

namespace wherry::rules {

// x must broadcast to exactly this shape.
inline void require_expands(const View& x, const Dims& shape) {
  bool fits = x.ndim() <= shape.size();
  for (int64_t i = 1; fits && i <= x.ndim(); ++i)
    fits = x.shape[-i] == shape[-i] || x.shape[-i] == 1;
  require(fits, "shape {} does not broadcast to {}", x.shape, shape);
}

inline void require_distinct(const Dims& dims) {
  for (const int64_t dim : dims) {
    require(std::count(dims.begin(), dims.end(), dim) == 1, "dimension {} appears twice in {}", dim,
            dims);
  }
}

// For reductions that have no value to give for nothing.
inline void require_elements(const View& x, const Dims& dims) {
  for (const int64_t dim : dims) {
    require_index(x.ndim() == 0 || x.shape[dim] > 0,
                  "dimension {} of {} is empty, so it has no greatest or least element", dim, x);
  }
}

inline DType sum_type(const View& x) { return is_floating(x.dtype) ? x.dtype : DType::Int64; }

}  // namespace wherry::rules
