#include "autograd/leaf.h"

#include "api/composite.h"
#include "autograd/autograd.h"
#include "autograd/state.h"
#include "core/storage.h"
#include "dispatch/dispatch.h"
#include "dispatch/recorder.h"

namespace wherry::autograd {
namespace {

class Accumulator : public Node {
 public:
  explicit Accumulator(const Tensor& leaf) : Node(label(), {}), leaf_(leaf.impl()) {
    outputs = {leaf.layout()};
    if (const auto& own = state_of(leaf).watchers) watchers = {own};
  }

  bool is_accumulator() const override { return true; }

  void apply(Flow& flow) override {
    const Tensor leaf(leaf_.lock());
    if (!requires_grad(leaf)) return;
    accumulate(leaf, flow.take_grad(0));
    if (watchers.empty()) return;
    // A copy, since a hook may remove itself.
    for (const auto& [key, hook] : HookList(watchers[0]->after_accumulating)) hook(leaf);
  }

 private:
  static Name label() {
    static const Name name = intern("AccumulateGrad");
    return name;
  }
  std::weak_ptr<TensorImpl> leaf_;
};

// A gradient that nothing else sees, laid out as its tensor is, which optimizers count on.
Tensor owned_like(const Tensor& tensor, Tensor gradient) {
  const Layout& layout = tensor.layout();
  const Dims strides = layout.is_dense() ? layout.strides : contiguous_strides(layout.shape);
  const Layout wanted = strided_layout(layout.shape, strides, layout.dtype);
  if (gradient.is_sole_owner() && same_elements(gradient.layout(), wanted) && !grad_enabled()) {
    return gradient.with_layout(wanted);
  }
  return ops::copy_(constant_tensor(wanted), std::move(gradient));
}

}  // namespace

std::shared_ptr<Node> accumulator_of(const Tensor& leaf) {
  State& state = state_of(leaf);
  std::shared_ptr<Node> node = state.accumulator.lock();
  if (!node) state.accumulator = node = std::make_shared<Accumulator>(leaf);
  return node;
}

void accumulate(const Tensor& tensor, Tensor gradient) {
  if (const Tensor before = grad_of(tensor)) {
    // The sum is as unknown as the old gradient, so it too raises if it is read before zero_grad().
    if (dispatch::Recorder::current() != nullptr && dispatch::Recorder::is_consumed(before)) return;
    if (grad_enabled()) {
      set_grad(tensor, before + std::move(gradient));
    } else {
      ops::add_(before, std::move(gradient));
    }
    return;
  }
  Tensor owned = owned_like(tensor, std::move(gradient));
  Identity identity = owned.storage()->identity();
  identity.role = Role::Gradient;
  identity.saved_for = {};
  if (const Name module = tensor.storage()->identity().module) identity.module = module;
  dispatch::label(owned, identity);
  set_grad(tensor, std::move(owned));
}

Tensor for_user(Tensor gradient) {
  const bool repeats = gradient && gradient.layout().may_repeat_elements();
  return repeats ? ops::contiguous(std::move(gradient)) : gradient;
}

}  // namespace wherry::autograd
