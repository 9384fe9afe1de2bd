// What the files of bindings share.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "core/tensor.h"

namespace nb = nanobind;

namespace wherry::runtime {
struct Prepared;
}

namespace wherry::python {

// A static Binder adds its file's names to the module.
struct Binder {
  explicit Binder(void (*bind)(nb::module_&));
};

// These come first, so that the others' signatures can name their classes.
void bind_dtypes(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_errors(nb::module_& module);

// Sets the Python error that stands for the C++ exception in flight.
void restore_exception() noexcept;

const Tensor* tensor_in(nb::handle object) noexcept;  // Null if it is no tensor.
// The tensor's one Python object; None for an absent tensor.
nb::object wrap(Tensor tensor);
std::optional<DType> dtype_in(nb::handle object) noexcept;
nb::handle wrap(DType dtype);
nb::object wrap(const Dims& dims);
nb::object wrap(Scalar number);
nb::object wrap_plan(std::shared_ptr<runtime::Prepared> plan);

// For Python's and NumPy's numbers. An integer past 64 bits throws.
std::optional<Scalar> number_in(nb::handle object);
std::optional<int64_t> integer_in(nb::handle object);
std::optional<Dims> dims_in(nb::handle object);

}  // namespace wherry::python

namespace nanobind::detail {

// An argument marked .none() takes None as an absent tensor.
template <>
struct type_caster<wherry::Tensor> {
  NB_TYPE_CASTER(wherry::Tensor, io_name("TensorBase", "wherry._tensor.Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const wherry::Tensor* tensor = wherry::python::tensor_in(source);
    if (tensor != nullptr) value = *tensor;
    return tensor != nullptr || source.is_none();
  }
  static handle from_cpp(wherry::Tensor tensor, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return wherry::python::wrap(std::move(tensor)).release();
  }
};

template <>
struct type_caster<wherry::DType> {
  NB_TYPE_CASTER(wherry::DType, const_name("dtype"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const auto dtype = wherry::python::dtype_in(source);
    if (dtype) value = *dtype;
    return dtype.has_value();
  }
  static handle from_cpp(wherry::DType dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return wherry::python::wrap(dtype).inc_ref();
  }
};

template <>
struct type_caster<wherry::Dims> {
  NB_TYPE_CASTER(wherry::Dims, io_name("collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      const auto dims = wherry::python::dims_in(source);
      if (dims) value = *dims;
      return dims.has_value();
    } catch (const std::exception&) {
      return false;
    }
  }
  static handle from_cpp(const wherry::Dims& dims, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return wherry::python::wrap(dims).release();
  }
};

}  // namespace nanobind::detail
