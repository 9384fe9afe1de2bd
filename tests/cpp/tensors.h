// Tensors for tests.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "api/composite.h"
#include "api/values.h"
#include "autograd/autograd.h"

namespace wherry::testing {

using Values = std::vector<double>;

inline Tensor counting(const Dims& shape, DType dtype = DType::Float32) {
  return ops::reshape(ops::arange(shape.product(), 0, 1, dtype), shape);
}

inline Tensor noise(const Dims& shape, DType dtype = DType::Float32) {
  static Generator generator(1);
  return ops::normal(ops::zeros(shape, dtype), 0, 1, generator.draw());
}

inline Tensor leaf(Tensor x) {
  x = ops::detach(x);
  autograd::set_requires_grad(x, true);
  return x;
}

inline Tensor total(const Tensor& x) { return ops::sum(ops::reshape(x, {x.numel()}), {0}); }

// The length of a - b, as a share of the length of b.
inline double relative_error(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  const Values first = to_values(a);
  const Values second = to_values(b);
  double error = 0;
  double size = 1e-300;
  for (size_t i = 0; i < first.size(); ++i) {
    error += (first[i] - second[i]) * (first[i] - second[i]);
    size += second[i] * second[i];
  }
  return std::sqrt(error / size);
}

}  // namespace wherry::testing
