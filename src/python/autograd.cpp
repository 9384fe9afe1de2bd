#include "autograd/autograd.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "autograd/function.h"
#include "autograd/saved.h"
#include "python/bindings.h"

namespace wherry::python {
namespace {

using Tensors = std::vector<Tensor>;

// Anything that is no tensor is absent.
Tensors tensors_in(nb::handle sequence) {
  Tensors tensors;
  for (const nb::handle item : sequence) {
    const Tensor* tensor = tensor_in(item);
    tensors.push_back(tensor != nullptr ? *tensor : Tensor());
  }
  return tensors;
}

Tensors run_backward(nb::handle roots, nb::handle gradients, nb::handle inputs, bool retain_graph,
                     bool create_graph, bool accumulate) {
  autograd::Request request{tensors_in(roots), tensors_in(gradients), tensors_in(inputs),
                            retain_graph, create_graph};
  if (!accumulate) return autograd::gradients(std::move(request));
  autograd::backward(std::move(request));
  return {};
}

Tensors record_function(std::string_view name, nb::handle inputs, nb::handle outputs,
                        nb::handle saved, nb::handle dirty, nb::handle non_differentiable,
                        bool materialize_grads, const nb::callable& backward) {
  return autograd::record_custom({intern(name), tensors_in(inputs), tensors_in(outputs),
                                  tensors_in(saved), tensors_in(dirty),
                                  tensors_in(non_differentiable), materialize_grads,
                                  [backward](const Tensors& grads, const Tensors& kept) {
                                    return tensors_in(backward(grads, kept));
                                  }});
}

void push_saved_hooks(const nb::callable& pack, const nb::callable& unpack) {
  autograd::push_packer([pack, unpack](const Tensor& tensor) -> std::function<Tensor()> {
    // Without its history: an output that held its own node would never be freed.
    return [unpack, packed = pack(tensor.bare())] {
      const nb::object result = unpack(packed);
      const Tensor* unpacked = tensor_in(result);
      if (unpacked == nullptr) fail(ErrorKind::Type, "the unpack hook must return a Tensor");
      return *unpacked;
    };
  });
}

const Binder binder([](nb::module_& module) {
  module.def("is_grad_enabled", autograd::grad_enabled);
  module.def("set_grad_enabled", autograd::set_grad_enabled);
  module.def("run_backward", run_backward);
  module.def("record_function", record_function);
  module.def("push_saved_hooks", push_saved_hooks);
  module.def("pop_saved_hooks", autograd::pop_packer);
});

}  // namespace
}  // namespace wherry::python
