// Where tensors live, what they are for, and how much memory they take.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <vector>

#include "core/storage.h"
#include "core/system/process.h"
#include "core/threads.h"
#include "dispatch/dispatch.h"
#include "dispatch/recorder.h"
#include "python/bindings.h"

namespace wherry::python {
namespace {

// The open `with wherry.disk(...)` blocks.
thread_local std::vector<std::shared_ptr<ScratchFolder>> folders;

void push_disk(const nb::bytes& path) { folders.push_back(ScratchFolder::open(path.c_str())); }
void pop_disk() { folders.pop_back(); }

Tensor zeros(nb::handle shape, DType dtype, const std::optional<Dims>& strides) {
  const auto dims = dims_in(shape);
  if (!dims)
    fail(ErrorKind::Type, "a size must be a sequence of ints, not {}", nb::repr(shape).c_str());
  const Layout layout =
      strides ? strided_layout(*dims, *strides, dtype) : contiguous_layout(*dims, dtype);
  // Memory is taken later, but a size that can never fit is refused at once.
  const int64_t bytes = layout.extent().end;
  if (bytes >= (1 << 28) && folders.empty() && bytes > system_memory_bytes()) {
    fail(ErrorKind::Memory, "cannot allocate {} for {}: this machine has {}", format_size(bytes),
         layout, format_size(system_memory_bytes()));
  }
  return constant_tensor(layout);
}

Tensor zeros_beside(const Tensor& parameter, const Dims& shape, DType dtype) {
  const Layout& like = parameter.layout();
  Tensor state = constant_tensor(shape == like.shape && like.is_dense()
                                     ? strided_layout(shape, like.strides, dtype)
                                     : contiguous_layout(shape, dtype));
  Identity identity = state.storage()->identity();
  identity.module = parameter.storage()->identity().module;
  identity.role = Role::OptimizerState;
  state.storage()->set_identity(identity);
  const DiskBlock* disk = parameter.storage()->disk();
  if (disk != nullptr && disk->folder() && !shape.empty()) {
    state.storage()->move_to_disk(disk->folder());
  }
  return state;
}

Tensor in_file(const nb::bytes& path, int64_t offset, const Dims& shape, DType dtype) {
  const Layout layout = contiguous_layout(shape, dtype);
  const std::string name(path.c_str(), path.size());
  return {std::make_shared<Storage>(layout, name, offset), layout};
}

Role role_named(std::string_view name) {
  for (const Role role : {Role::Parameter, Role::ModuleBuffer, Role::OptimizerState}) {
    if (name == to_string(role)) return role;
  }
  fail(ErrorKind::Value, "there is no role named '{}'", name);
}

void set_role(const Tensor& tensor, std::string_view role, std::optional<std::string_view> module) {
  Identity identity = tensor.storage()->identity();
  identity.role = role_named(role);
  if (module) identity.module = intern(*module);
  const StorageState state = tensor.storage()->state();
  const bool movable = state == StorageState::Resident || state == StorageState::Constant;
  if (identity.role == Role::Parameter && !folders.empty() && movable &&
      dispatch::Recorder::current() == nullptr) {
    if (tensor.storage()->is_shared()) {
      const Tensor copy = dispatch::copy_of(tensor);
      tensor.impl()->storage = copy.storage();
      tensor.impl()->layout = copy.layout();
    }
    tensor.storage()->move_to_disk(folders.back());
  }
  if (!identity.source && identity.role == Role::Parameter) identity.source = current_source();
  dispatch::label(tensor, identity);
}

const Binder binder([](nb::module_& module) {
  module.def("zeros", zeros, nb::arg("shape"), nb::arg("dtype"), nb::arg("strides") = nb::none());
  module.def("zeros_beside", zeros_beside);
  module.def("set_role", set_role, nb::arg("tensor"), nb::arg("role"),
             nb::arg("module_path") = nb::none());
  module.def("in_file", in_file);
  module.def("push_disk", push_disk);
  module.def("pop_disk", pop_disk);
  module.def("allocated", memory::allocated, "The bytes of tensors in memory.");
  module.def("reserved", memory::reserved, "Those, and the memory that is kept for reuse.");
  module.def("peak", memory::peak, "The most that allocated() has been since reset_peak().");
  module.def("reset_peak", memory::reset_peak);
  module.def("release_cache", memory::release_cache);
  module.def("resident", resident_bytes, "The process's resident memory.");
  module.def("resident_peak", resident_peak_bytes, "The most that it has been.");
  module.def("available", available_memory_bytes, "What is free, within the cgroup's limit.");
  module.def("parse_size", parse_size);
  module.def("format_size", format_size);
  module.def("format_size_up", format_size_up);
  module.def("allowed_cpus", allowed_cpus);
  module.def("get_num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
});

}  // namespace
}  // namespace wherry::python
