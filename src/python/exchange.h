// A tensor's values, on their way to Python and to other libraries.
#pragma once

#include "python/bindings.h"

namespace wherry::python {

Scalar only_value(const Tensor& tensor);
nb::object to_list(const Tensor& tensor);
nb::bytes to_bytes(const Tensor& tensor);
nb::object to_numpy(const Tensor& tensor);
nb::object to_dlpack(const Tensor& tensor);

}  // namespace wherry::python
