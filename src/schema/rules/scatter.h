// Inference for ops/scatter.yaml. A tensor without dimensions counts as a vector of one element.
#pragma once

#include "schema/rules/index.h"

namespace wherry::rules {

inline Dims at_least_vector(const View& x) { return x.ndim() == 0 ? Dims{1} : x.shape; }

inline void require_gather(const View& x, int64_t dim, const View& index) {
  if (index.numel() == 0) return;
  require_indices(index);
  const Dims sizes = at_least_vector(x);
  const Dims wanted = at_least_vector(index);
  require(sizes.size() == wanted.size(), "the index {} must have as many dimensions as {}", index,
          x);
  for (int64_t d = 0; d < sizes.size(); ++d) {
    require(d == dim || wanted[d] <= sizes[d], "the index {} is larger than {} in dimension {}",
            index, x, d);
  }
}

inline void require_scatter(const View& x, int64_t dim, const View& index, const View& src) {
  require_gather(x, dim, index);
  require(src.shape == index.shape, "src {} must have the shape of the index {}", src, index);
}

}  // namespace wherry::rules
