// One Python function for each form of each op. They all share one entry point, which reads the
// arguments from the op table: that is quicker to build, and to call, than a binding for each.
#include <deque>
#include <string>

#include "api/composite.h"
#include "autograd/apply.h"
#include "core/tracking/trace.h"
#include "python/arguments.h"
#include "python/holders.h"

namespace wherry::python {
namespace {

struct Entry {
  const Schema* op;
  Form form;
  std::string name;
  std::string doc;
  PyMethodDef definition{};
};

PyObject* call_op(PyObject* self, PyObject* const* arguments, Py_ssize_t positional,
                  PyObject* keywords) {
  try {
    const auto* entry = static_cast<const Entry*>(PyCapsule_GetPointer(self, nullptr));
    std::vector<Tensor> results =
        autograd::apply(read_call(*entry->op, entry->form, arguments, positional, keywords));
    if (entry->op->view && trace::sink() != nullptr) note_view(results[0], entry->op->interned);
    if (results.size() == 1) return wrap(std::move(results[0])).release().ptr();
    nb::object tuple = nb::steal(PyTuple_New(std::ssize(results)));
    for (Py_ssize_t i = 0; i < std::ssize(results); ++i) {
      PyTuple_SET_ITEM(tuple.ptr(), i, wrap(std::move(results[i])).release().ptr());
    }
    return tuple.release().ptr();
  } catch (...) {
    restore_exception();
    return nullptr;
  }
}

void add_function(const nb::dict& functions, const Schema& op, Form form) {
  // Never destroyed, like the functions that point into it.
  static auto* entries = new std::deque<Entry>;
  const std::string name = std::string(op.name) + (form == Form::InPlace ? "_" : "");
  Entry& entry =
      entries->emplace_back(Entry{&op, form, name, fmt::format("{}\n\n{}", op.signature, op.doc)});
  entry.definition = {entry.name.c_str(),
                      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_op)),
                      METH_FASTCALL | METH_KEYWORDS, entry.doc.c_str()};
  const nb::object self = nb::steal(PyCapsule_New(&entry, nullptr, nullptr));
  functions[name.c_str()] = nb::steal(PyCFunction_New(&entry.definition, self.ptr()));
}

nb::dict op_functions() {
  const nb::dict functions;
  for (const Schema* op : all_schemas()) {
    add_function(functions, *op, Form::Pure);
    if (!op->inplace.empty()) add_function(functions, *op, Form::InPlace);
  }
  return functions;
}

nb::object method(const nb::callable& function) {
  return nb::steal(PyInstanceMethod_New(function.ptr()));
}

Dims shape_in(const char* op, nb::handle object) {
  const auto shape = dims_in(object);
  if (!shape) fail(ErrorKind::Type, "{}: 'shape' must be a sequence of ints", op);
  return *shape;
}

Tensor reshape(Tensor x, nb::handle shape) {
  return ops::reshape(std::move(x), shape_in("reshape", shape));
}

const Binder binder([](nb::module_& module) {
  module.def("op_functions", op_functions, nb::sig("def op_functions() -> dict[str, object]"));
  module.def("method", method, nb::sig("def method(function: object, /) -> typing.Any"));
  module.def("reshape", reshape, nb::arg("x"), nb::arg("shape"));
  module.def("contiguous", ops::contiguous, nb::arg("x"));
  module.def("sum_to", ops::sum_to, nb::arg("x"), nb::arg("shape"));
});

}  // namespace
}  // namespace wherry::python
