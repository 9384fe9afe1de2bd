// Moves numbers into and out of tensors, for users of the C++ library.
#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

namespace wherry {

// A float32 tensor that holds a copy of the values, in row-major order.
Tensor from_values(const Dims& shape, std::span<const float> values);

// The elements in row-major order.
std::vector<double> to_values(const Tensor& tensor);
// The only element.
double item(const Tensor& tensor);

}  // namespace wherry
