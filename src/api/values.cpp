#include "api/values.h"

#include "core/storage.h"
#include "dispatch/dispatch.h"
#include "kernels/support/convert.h"

namespace wherry {

Tensor from_values(const Dims& shape, std::span<const float> values) {
  require(shape.product() == std::ssize(values), "from_values: {} values do not fill the shape {}",
          values.size(), shape);
  return tensor_from_bytes(shape, DType::Float32, values.data());
}

std::vector<double> to_values(const Tensor& tensor) {
  require(static_cast<bool>(tensor), "to_values: the tensor is absent");
  const Tensor dense = dispatch::values_of(tensor);
  const Pin pin(*dense.storage(), dense.layout().extent(), Access::Read);
  std::vector<double> values(dense.numel());
  kernels::convert(pin.data(), dense.dtype(), values.data(), DType::Float64, dense.numel());
  return values;
}

double item(const Tensor& tensor) {
  require(tensor.numel() == 1, "item: expected one element, got {}", tensor.layout());
  return to_values(tensor).front();
}

}  // namespace wherry
