// Memory shared with NumPy and through DLPack.
#include <nanobind/ndarray.h>

#include "core/storage.h"
#include "dispatch/dispatch.h"
#include "dispatch/recorder.h"
#include "python/exchange.h"

namespace wherry::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype foreign_dtype(DType dtype) {
  constexpr std::array<Code, kDTypeCount> kCodes{Code::Bool,  Code::UInt,  Code::Int,
                                                 Code::Int,   Code::Float, Code::Bfloat,
                                                 Code::Float, Code::Float};
  return {static_cast<uint8_t>(kCodes.at(static_cast<size_t>(dtype))),
          static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

DType own_dtype(nb::dlpack::dtype foreign) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (foreign_dtype(static_cast<DType>(i)) == foreign) return static_cast<DType>(i);
  }
  fail(ErrorKind::Type,
       "cannot convert an array of this type: the types are float64, float32, float16, bfloat16, "
       "int64, int32, uint8 and bool");
}

template <class Array>
Tensor adopt(Array array, bool writable) {
  require(array.device_type() == nb::device::cpu::value, "the array is not in the CPU's memory");
  const DType dtype = own_dtype(array.dtype());
  Dims shape;
  Dims strides;
  for (size_t dim = 0; dim < array.ndim(); ++dim) {
    shape.push_back(static_cast<int64_t>(array.shape(dim)));
    require_value(array.stride(dim) >= 0 || shape[-1] <= 1,
                  "the array has a negative stride, which tensors cannot have; copy() it first");
    strides.push_back(std::abs(array.stride(dim)));
  }
  auto* data = static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(array.data())));
  require_value(reinterpret_cast<intptr_t>(data) % itemsize(dtype) == 0,
                "the array's elements are not aligned; copy() it first");
  const Layout layout = strided_layout(shape, strides, dtype);
  auto owner = std::make_shared<Array>(std::move(array));
  return {std::make_shared<Storage>(layout, data, std::move(owner), writable), layout};
}

Tensor from_array(nb::handle object) {
  if (nb::ndarray<> array; nb::try_cast(object, array, false)) return adopt(std::move(array), true);
  if (nb::ndarray<nb::ro> array; nb::try_cast(object, array, false)) {
    return adopt(std::move(array), false);
  }
  fail(ErrorKind::Type, "expected an array of numbers in the machine's byte order, got this {}",
       Py_TYPE(object.ptr())->tp_name);
}

Tensor copy_now(const Tensor& source) {
  const dispatch::Recorder::Pause pause;
  Tensor copy = dispatch::copy_of(source);
  copy.storage()->set_role(Role::Input);
  return copy;
}

Tensor copy_of_array(nb::handle object) { return copy_now(from_array(object)); }

template <class... Options>
nb::object share(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  auto held = std::make_unique<Export>(tensor.storage());
  std::byte* data = held->data() + (layout.numel() > 0 ? layout.extent().begin : 0);
  const nb::capsule owner(held.release(), [](void* p) noexcept { delete static_cast<Export*>(p); });
  std::array<size_t, kMaxDims> shape{};
  std::copy(layout.shape.begin(), layout.shape.end(), shape.begin());
  return nb::ndarray<Options...>(data, layout.ndim(), shape.data(), owner, layout.strides.begin(),
                                 foreign_dtype(layout.dtype), nb::device::cpu::value)
      .cast();
}

// A recording has no memory to share yet, and a tensor on disk never has.
bool must_copy(const Tensor& tensor) {
  return dispatch::Recorder::current() != nullptr ||
         tensor.storage()->state() == StorageState::OnDisk;
}

Tensor snapshot(const Tensor& tensor) {
  const Tensor values = dispatch::values_of(tensor);
  return values.impl() == tensor.impl() ? copy_now(values) : values;
}

// An object with a __dlpack__ method. Only a versioned capsule can say that memory is read-only.
nb::object exporter_of(const Tensor& tensor, bool versioned, bool may_copy) {
  const bool writable = tensor.storage()->is_writable();
  if (must_copy(tensor) || !(writable || versioned)) {
    if (!may_copy) throw nb::buffer_error("copy=False, but this tensor has no memory to share");
    return share<nb::array_api>(snapshot(tensor));
  }
  return writable ? share<nb::array_api>(tensor) : share<nb::array_api, nb::ro>(tensor);
}

const Binder binder([](nb::module_& module) {
  module.def("from_array", from_array);
  module.def("copy_of_array", copy_of_array);
  module.def(
      "exporter_of", exporter_of,
      nb::sig("def exporter_of(x: TensorBase, versioned: bool, may_copy: bool, /) -> typing.Any"));
});

}  // namespace

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::BFloat16) {
    fail(ErrorKind::Type, "NumPy has no bfloat16; call float() on the tensor first");
  }
  if (must_copy(tensor)) return share<nb::numpy, nb::ro>(snapshot(tensor));
  return tensor.storage()->is_writable() ? share<nb::numpy>(tensor)
                                         : share<nb::numpy, nb::ro>(tensor);
}

nb::object to_dlpack(const Tensor& tensor) {
  const bool copies = must_copy(tensor) || !tensor.storage()->is_writable();
  return share<>(copies ? snapshot(tensor) : tensor);
}

}  // namespace wherry::python
