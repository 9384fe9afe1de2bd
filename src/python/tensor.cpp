// TensorBase, which wherry.Tensor derives from.
#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "autograd/autograd.h"
#include "autograd/state.h"
#include "core/storage.h"
#include "generated/api/view.h"
#include "python/exchange.h"

namespace wherry::python {
namespace {

// It holds a reference of its own, so a tensor that Python can reach is never reused.
class PyTensor {
 public:
  PyTensor(Tensor tensor, PyObject* self) : tensor_(std::move(tensor)), self_(self) {
    tensor_.impl()->wrapper = self;
  }
  PyTensor(const PyTensor&) = delete;
  PyTensor& operator=(const PyTensor&) = delete;
  ~PyTensor() {
    if (tensor_.impl()->wrapper == self_) tensor_.impl()->wrapper = nullptr;
  }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  PyObject* self_;
};

PyTypeObject* base_class = nullptr;
PyTypeObject* tensor_class = nullptr;
PyTypeObject* size_class = &PyTuple_Type;

void register_classes(nb::type_object tensor, nb::type_object size) {
  tensor_class = reinterpret_cast<PyTypeObject*>(tensor.release().ptr());
  size_class = reinterpret_cast<PyTypeObject*>(size.release().ptr());
}

void initialize(nb::pointer_and_handle<PyTensor> self, const Tensor& source) {
  new (self.p) PyTensor(source.bare(), self.h.ptr());
}

nb::object shape_of(const Tensor& self) {
  const Dims& shape = self.shape();
  nb::object size = nb::steal(size_class->tp_alloc(size_class, shape.size()));
  for (int64_t i = 0; i < shape.size(); ++i) {
    PyTuple_SET_ITEM(size.ptr(), i, PyLong_FromLongLong(shape[i]));
  }
#if PY_VERSION_HEX >= 0x030E0000
  reinterpret_cast<PyTupleObject*>(size.ptr())->ob_hash = -1;
#endif
  return size;
}

Dims strides_of(const Tensor& self) { return self.strides(); }
DType dtype_of(const Tensor& self) { return self.dtype(); }
int64_t ndim_of(const Tensor& self) { return self.ndim(); }
int64_t numel_of(const Tensor& self) { return self.numel(); }
int64_t nbytes_of(const Tensor& self) { return self.layout().nbytes(); }
int64_t element_size(const Tensor& self) { return itemsize(self.dtype()); }
int64_t offset_of(const Tensor& self) { return self.layout().offset; }
int64_t version_of(const Tensor& self) { return static_cast<int64_t>(self.storage()->version()); }
int64_t storage_id(const Tensor& self) { return static_cast<int64_t>(self.storage()->id()); }
int64_t storage_bytes(const Tensor& self) { return self.storage()->bytes(); }
bool is_contiguous(const Tensor& self) { return self.layout().is_contiguous(); }
nb::object item(const Tensor& self) { return wrap(only_value(self)); }

bool retains_grad(const Tensor& self) {
  return self.impl()->autograd && self.impl()->autograd->retains_grad;
}

std::string_view state_name(const Tensor& self) {
  constexpr std::array<std::string_view, 5> kNames{"resident", "constant", "pending", "disk",
                                                   "released"};
  return kNames.at(static_cast<size_t>(self.storage()->state()));
}

// A tensor that is not in memory gets a number that is no address, but is equal for equal data.
int64_t data_ptr(const Tensor& self) {
  Storage& storage = *self.storage();
  const int64_t begin = self.layout().extent().begin;
  if (storage.state() != StorageState::Resident && storage.state() != StorageState::Constant) {
    return begin - (static_cast<int64_t>(storage.id() % (1U << 22U) + 1) << 40);
  }
  return reinterpret_cast<int64_t>(Pin(storage, {0, storage.bytes()}, Access::Read).data()) + begin;
}

Tensor untracked(const Tensor& self) {
  Tensor alias = ops::detach(self);
  alias.impl()->untracked = true;
  return alias;
}

std::shared_ptr<autograd::Node> grad_fn(const Tensor& self) {
  return autograd::history_of(self).node;
}

std::string node_name(const autograd::Node& node) {
  return fmt::format("{}{}", to_string(node.name()), node.is_accumulator() ? "" : "_backward");
}

std::string node_repr(const autograd::Node& node) { return fmt::format("<{}>", node_name(node)); }

nb::tuple next_functions(const autograd::Node& node) {
  nb::list edges;
  for (const autograd::Edge& edge : node.next())
    edges.append(nb::make_tuple(edge.node, edge.output));
  return nb::tuple(edges);
}

struct PyHook {
  nb::callable function;

  Tensor operator()(const Tensor& given) const {
    const nb::object result = function(given);
    const Tensor* tensor = tensor_in(result);
    if (tensor == nullptr && !result.is_none()) {
      fail(ErrorKind::Type, "a hook must return a Tensor or None");
    }
    return tensor != nullptr ? *tensor : Tensor();
  }
};

int visit_hooks(const std::shared_ptr<autograd::Watchers>& watchers, visitproc visit, void* arg) {
  if (watchers.use_count() != 1) return 0;
  for (const auto* hooks : {&watchers->before, &watchers->after_accumulating}) {
    for (const auto& [key, hook] : *hooks) {
      if (const auto* own = hook.target<PyHook>()) Py_VISIT(own->function.ptr());
    }
  }
  return 0;
}

// Shows the collector the hooks that only this object keeps alive: they often refer back to it.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const auto& impl = nb::inst_ptr<PyTensor>(self)->tensor().impl();
  if (impl.use_count() != 1 || !impl->autograd) return 0;
  const auto& node = impl->autograd->lineage.history.node;
  for (size_t i = 0; node.use_count() == 1 && i < node->watchers.size(); ++i) {
    if (const int stop = visit_hooks(node->watchers[i], visit, arg)) return stop;
  }
  return visit_hooks(impl->autograd->watchers, visit, arg);
}

std::function<void()> add_hook(const Tensor& self, nb::callable hook) {
  return autograd::add_hook(self, PyHook{std::move(hook)});
}

std::function<void()> add_accumulate_hook(const Tensor& self, nb::callable hook) {
  return autograd::add_accumulate_hook(self, PyHook{std::move(hook)});
}

}  // namespace

const Tensor* tensor_in(nb::handle object) noexcept {
  PyTypeObject* type = Py_TYPE(object.ptr());
  if (type != tensor_class && PyType_IsSubtype(type, base_class) == 0) return nullptr;
  return nb::inst_ready(object) ? &nb::inst_ptr<PyTensor>(object)->tensor() : nullptr;
}

nb::object wrap(Tensor tensor) {
  if (!tensor) return nb::none();
  // An object that is being destroyed still has its place here.
  auto* known = static_cast<PyObject*>(tensor.impl()->wrapper);
  if (known != nullptr && Py_REFCNT(known) > 0) return nb::borrow(known);
  tensor.impl()->layout.is_number = false;
  nb::object object = nb::inst_alloc(reinterpret_cast<PyObject*>(tensor_class));
  new (nb::inst_ptr<PyTensor>(object)) PyTensor(std::move(tensor), object.ptr());
  nb::inst_mark_ready(object);
  return object;
}

void bind_tensor(nb::module_& module) {
  nb::class_<autograd::Node>(module, "Node")
      .def("name", node_name)
      .def("__repr__", node_repr)
      .def_prop_ro("next_functions", next_functions);

  const auto optional_tensor = [](const char* name) {
    return fmt::format("def {}(self, /) -> wherry._tensor.Tensor | None", name);
  };
  static std::array<PyType_Slot, 2> slots{{{Py_tp_traverse, reinterpret_cast<void*>(traverse)}}};
  nb::class_<PyTensor> type(module, "TensorBase", nb::type_slots(slots.data()));
  base_class = tensor_class = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def("__init__", initialize, nb::arg("source"))
      .def_prop_ro("shape", shape_of, nb::sig("def shape(self, /) -> wherry._tensor.Size"))
      .def_prop_ro("dtype", dtype_of)
      .def_prop_ro("ndim", ndim_of)
      .def_prop_ro("nbytes", nbytes_of)
      .def_prop_rw("requires_grad", autograd::requires_grad, autograd::set_requires_grad)
      .def_prop_rw("grad", autograd::grad_of, autograd::set_grad,
                   nb::for_getter(nb::sig(optional_tensor("grad").c_str())),
                   nb::for_setter(nb::arg("value").none()))
      .def_prop_ro("grad_fn", grad_fn, nb::sig("def grad_fn(self, /) -> Node | None"))
      .def_prop_ro("is_leaf", autograd::is_leaf)
      .def_prop_ro("retains_grad", retains_grad)
      .def_prop_ro("_version", version_of)
      .def_prop_ro("_base", autograd::base_of, nb::sig(optional_tensor("_base").c_str()))
      .def_prop_ro("_strides", strides_of)
      .def_prop_ro("_storage_id", storage_id)
      .def_prop_ro("_storage_bytes", storage_bytes)
      .def_prop_ro("_state", state_name)
      .def("numel", numel_of)
      .def("element_size", element_size)
      .def("storage_offset", offset_of)
      .def("data_ptr", data_ptr)
      .def("item", item, nb::sig("def item(self) -> typing.Any"))
      .def("tolist", to_list, nb::sig("def tolist(self) -> typing.Any"))
      .def("retain_grad", autograd::retain_grad)
      .def("_is_contiguous", is_contiguous)
      .def("_numpy", to_numpy, nb::sig("def _numpy(self) -> typing.Any"))
      .def("_dlpack", to_dlpack)
      .def("_tobytes", to_bytes)
      .def("_untracked", untracked)
      .def("_detach_", autograd::detach_in_place)
      .def("_set_data", autograd::set_data)
      .def("_become_view", autograd::become_view)
      .def("_add_hook", add_hook)
      .def("_add_accumulate_hook", add_accumulate_hook);
  module.def("register_classes", register_classes);
}

}  // namespace wherry::python
