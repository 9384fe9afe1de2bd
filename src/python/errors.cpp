#include "python/bindings.h"
#include "runtime/runtime.h"

namespace wherry::python {
namespace {

PyObject* budget_error = nullptr;

PyObject* type_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Index:
      return PyExc_IndexError;
    case ErrorKind::Value:
      return PyExc_ValueError;
    case ErrorKind::Type:
      return PyExc_TypeError;
    case ErrorKind::Memory:
      return PyExc_MemoryError;
    case ErrorKind::OS:
      return PyExc_OSError;
    case ErrorKind::NotImplemented:
      return PyExc_NotImplementedError;
    case ErrorKind::Runtime:
      break;
  }
  return PyExc_RuntimeError;
}

// A message may hold a path, which need not be UTF-8.
void raise(const Error& error) {
  const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
  const auto* refusal = dynamic_cast<const runtime::BudgetError*>(&error);
  const nb::handle type = refusal != nullptr ? budget_error : type_of(error.kind());
  const nb::object raised = type(message);
  if (refusal != nullptr) raised.attr("minimum_bytes") = refusal->minimum_bytes();
  PyErr_SetObject(type.ptr(), raised.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  }
}

void register_budget_error(nb::handle type) { budget_error = type.inc_ref().ptr(); }

}  // namespace

void restore_exception() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors(nb::module_& module) {
  budget_error = PyExc_RuntimeError;
  nb::register_exception_translator(translate);
  module.def("register_budget_error", register_budget_error);
}

}  // namespace wherry::python
