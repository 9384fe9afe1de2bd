// One call of a to_static function, and what optimizers tell it.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/composite.h"
#include "autograd/autograd.h"
#include "core/threads.h"
#include "dispatch/recorder.h"
#include "python/bindings.h"

namespace wherry::python {
namespace {

using dispatch::Recorder;

class Recording {
 public:
  Recording(int64_t budget, const nb::bytes& offload, std::vector<std::string> switched_off,
            bool verify, bool release_gradients, bool check_views) {
    dispatch::RecorderOptions options{.release_gradients = release_gradients,
                                      .check_views = check_views};
    options.plan.budget = budget;
    options.plan.offload = offload.c_str();
    options.plan.threads = num_threads();
    options.plan.switched_off = std::move(switched_off);
    options.plan.verify = verify;
    recorder_.emplace(std::move(options));
  }

  // Returning a tensor counts as reading it, at `source`.
  void keep(const Tensor& result, std::string_view source) {
    open().keep(result);
    if (auto* check = open().view_check()) check->read(result, intern(source));
  }

  nb::list hazards() {
    nb::list all;
    if (const auto* check = open().view_check()) {
      for (const auto& [view, write, read] : check->hazards()) {
        all.append(nb::make_tuple(to_string(view), to_string(write), to_string(read)));
      }
    }
    return all;
  }

  nb::object prepare() { return wrap_plan(open().prepare()); }
  void raise_refusal() { open().raise_refusal(); }
  void run() { open().run(); }
  bool is_repeatable() { return open().is_repeatable(); }
  void scale_arguments(const std::string& name, double factor) {
    open().scale_arguments(name, factor);
  }
  void close() { recorder_.reset(); }

 private:
  Recorder& open() {
    if (!recorder_) fail(ErrorKind::Runtime, "this recording is closed");
    return *recorder_;
  }
  std::optional<Recorder> recorder_;
};

bool is_recording() { return Recorder::current() != nullptr; }

void on_abandon(const nb::callable& undo) {
  if (Journal* journal = Journal::current()) {
    journal->remember([undo] {
      try {
        undo();
      } catch (nb::python_error& error) {
        error.discard_as_unraisable(undo);
      }
    });
  }
}

void consume_grad(const Tensor& parameter) {
  const Tensor grad = autograd::grad_of(parameter);
  if (grad && is_recording()) Recorder::current()->consume(grad);
}

void zero_grad(const Tensor& parameter) {
  const Tensor grad = autograd::grad_of(parameter);
  if (!grad) return;
  if (!autograd::is_leaf(grad)) autograd::detach_in_place(grad);
  Storage& storage = *grad.storage();
  if (storage.state() == StorageState::Released) {
    if (Journal* journal = Journal::current()) {
      journal->remember([owner = std::weak_ptr(grad.storage()), reason = storage.release_reason()] {
        if (const auto revived = owner.lock()) revived->release(reason);
      });
    }
    storage.revive();
    // Eagerly, untouched zeros are all that is wanted. A recording must see a write.
    if (!is_recording()) return;
  }
  const autograd::NoGrad no_grad;
  ops::copy_(grad, 0);
}

void stands_for(const Tensor& view, const Tensor& tensor) {
  if (!is_recording()) return;
  if (auto* check = Recorder::current()->view_check()) check->stands_for(view, tensor);
}

const Binder binder([](nb::module_& module) {
  nb::class_<Recording>(module, "Recording")
      .def(nb::init<int64_t, const nb::bytes&, std::vector<std::string>, bool, bool, bool>())
      .def("keep", &Recording::keep)
      .def("hazards", &Recording::hazards)
      .def("prepare", &Recording::prepare, nb::sig("def prepare(self) -> Plan"))
      .def("raise_refusal", &Recording::raise_refusal)
      .def("run", &Recording::run)
      .def("is_repeatable", &Recording::is_repeatable)
      .def("scale_arguments", &Recording::scale_arguments)
      .def("close", &Recording::close);
  module.def("is_recording", is_recording);
  module.def("on_abandon", on_abandon);
  module.def("consume_grad", consume_grad);
  module.def("zero_grad", zero_grad);
  module.def("stands_for", stands_for);
});

}  // namespace
}  // namespace wherry::python
