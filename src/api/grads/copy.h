// Parts of the gradients in ops/copy.yaml.
#pragma once

#include <vector>

#include "api/composite.h"

namespace wherry::ops {

// Views of x, which undo cat.
template <class Layouts>
std::vector<Tensor> split_like(const Tensor& x, const Layouts& parts, int64_t dim) {
  std::vector<Tensor> views;
  int64_t start = 0;
  for (const Layout& part : parts) {
    views.push_back(narrow(x, dim, start, part.shape[dim]));
    start += part.shape[dim];
  }
  return views;
}

}  // namespace wherry::ops
