// Inference for ops/index.yaml.
#pragma once

#include "schema/shape_checks.h"

namespace wherry::rules {

inline bool holds_indices(const View& x) {
  return x.dtype == DType::Int64 || x.dtype == DType::Int32;
}

inline void require_indices(const View& index) {
  require(holds_indices(index), "indices must be int64 or int32, got {}", index);
}

inline Dims selected_shape(const View& x, int64_t dim, const View& index) {
  require_indices(index);
  require_index(index.ndim() <= 1, "the index must be a vector, got {}", index);
  if (x.ndim() > 0) return x.shape.with(dim, index.numel());
  require(index.numel() == 1, "a tensor without dimensions takes one index, got {}", index);
  return x.shape;
}

inline Dims indexed_shape(const View& x, std::span<const View> indices, int64_t dim) {
  const int64_t count = std::ssize(indices);
  require_index(count > 0 && dim >= 0 && dim <= x.ndim() - count,
                "cannot apply {} indices from dimension {} of {}", count, dim, x);
  Dims shape;
  for (const View& index : indices) {
    require_index(holds_indices(index), "indices must be int64 or int32, got {}", index);
    for (int64_t i = 1; i <= std::min(shape.size(), index.ndim()); ++i) {
      require_index(shape[-i] == index.shape[-i] || shape[-i] == 1 || index.shape[-i] == 1,
                    "indices of shapes {} and {} do not broadcast", shape, index.shape);
    }
    shape = broadcast_shapes(shape, index.shape);
  }
  return x.shape.first(dim) + shape + x.shape.from(dim + count);
}

}  // namespace wherry::rules
