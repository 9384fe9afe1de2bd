// Numbers, shapes and dtypes, to and from Python.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <vector>

#include "python/bindings.h"
#include "schema/rules.h"

namespace wherry::python {
namespace {

struct PyDType {
  DType value;
};

std::array<PyObject*, kDTypeCount> dtypes{};

int64_t checked_integer(nb::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  require(overflow == 0, "an integer does not fit in 64 bits");
  return value;
}

std::string_view name_of(DType dtype) { return to_string(dtype); }
std::string repr_of(DType dtype) { return fmt::format("wherry.{}", dtype); }
bool is_signed(DType dtype) { return dtype > DType::UInt8; }
bool is_complex(DType /*dtype*/) { return false; }

DType result_type(const nb::args& operands) {
  std::vector<View> layouts;
  for (const nb::handle operand : operands) {
    const Tensor* tensor = tensor_in(operand);
    const auto number = tensor != nullptr ? std::nullopt : number_in(operand);
    if (tensor == nullptr && !number) fail(ErrorKind::Type, "result_type takes tensors or numbers");
    layouts.push_back({tensor != nullptr ? tensor->layout() : Tensor(*number).layout()});
  }
  return rules::promote({std::span<const View>(layouts)});
}

}  // namespace

std::optional<DType> dtype_in(nb::handle object) noexcept {
  const auto* found = std::find(dtypes.begin(), dtypes.end(), object.ptr());
  if (found == dtypes.end()) return std::nullopt;
  return static_cast<DType>(found - dtypes.begin());
}

nb::handle wrap(DType dtype) { return dtypes.at(static_cast<size_t>(dtype)); }

nb::object wrap(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  for (int64_t i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, PyLong_FromLongLong(dims[i]));
  }
  return tuple;
}

nb::object wrap(Scalar number) {
  if (number.dtype() == DType::Bool) return nb::bool_(number.as<bool>());
  if (number.dtype() == DType::Int64) return nb::int_(number.as<int64_t>());
  return nb::float_(number.as<double>());
}

std::optional<int64_t> integer_in(nb::handle object) {
  if (PyLong_Check(object.ptr())) return checked_integer(object);
  if (PyIndex_Check(object.ptr()) == 0) return std::nullopt;
  const nb::object index = nb::steal(PyNumber_Index(object.ptr()));
  if (index.is_valid()) return checked_integer(index);
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

std::optional<Scalar> number_in(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return checked_integer(object);
  const std::string_view type = Py_TYPE(raw)->tp_name;
  if (type.starts_with("numpy.bool")) return PyObject_IsTrue(raw) == 1;
  if (type.starts_with("numpy.float")) return PyFloat_AsDouble(raw);
  if (!type.starts_with("numpy.") || PySequence_Check(raw) != 0) return std::nullopt;
  const auto integer = integer_in(object);
  return integer ? std::optional<Scalar>(*integer) : std::nullopt;
}

std::optional<Dims> dims_in(nb::handle object) {
  if (PySequence_Check(object.ptr()) == 0 || PyUnicode_Check(object.ptr())) return std::nullopt;
  Dims dims;
  for (const nb::handle item : object) {
    const auto value = integer_in(item);
    if (!value) return std::nullopt;
    dims.push_back(*value);
  }
  return dims;
}

void bind_dtypes(nb::module_& module) {
  nb::class_<PyDType>(module, "dtype")
      .def_prop_ro("name", name_of)
      .def_prop_ro("itemsize", itemsize)
      .def_prop_ro("is_floating_point", is_floating)
      .def_prop_ro("is_signed", is_signed)
      .def_prop_ro("is_complex", is_complex)
      .def("__repr__", repr_of)
      .def("__reduce__", name_of);
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    dtypes.at(i) = nb::cast(PyDType{dtype}).release().ptr();
    module.attr(std::string(to_string(dtype)).c_str()) = wrap(dtype);
  }
  module.def("promote_types", promote_types);
  module.def("result_type", result_type);
}

}  // namespace wherry::python
