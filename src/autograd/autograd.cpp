#include "autograd/autograd.h"

#include "autograd/state.h"
#include "core/storage.h"
#include "core/tracking/journal.h"
#include "core/tracking/trace.h"

namespace wherry::autograd {
namespace {

thread_local bool enabled_here = true;

std::shared_ptr<Watchers> watchers_of(const Tensor& tensor) {
  require(requires_grad(tensor),
          "cannot register a hook on a tensor that doesn't require gradient");
  const Edge edge = edge_of(tensor);
  if (!edge.node->is_accumulator()) return edge.node->watchers_of(edge.output);
  // A leaf outlives its accumulators.
  return state_of(tensor).watchers = edge.node->watchers_of(0);
}

std::function<void()> add_to(const std::shared_ptr<Watchers>& watchers, HookList Watchers::* list,
                             std::function<Tensor(const Tensor&)> hook) {
  const uint64_t key = trace::next_id();
  ((*watchers).*list).emplace(key, std::move(hook));
  return [owner = std::weak_ptr(watchers), list, key] {
    if (const auto alive = owner.lock()) ((*alive).*list).erase(key);
  };
}

void remember_grad(const Tensor& tensor, State& state) {
  Journal* journal = Journal::current();
  if (journal == nullptr || !journal->predates(tensor.impl()->id) ||
      std::exchange(state.grad_journal, journal->first_id()) == journal->first_id()) {
    return;
  }
  journal->remember(
      [owner = std::weak_ptr(tensor.impl()), before = std::weak_ptr(state.grad.impl())] {
        if (const auto impl = owner.lock()) impl->autograd->grad = Tensor(before.lock());
      });
  if (state.grad) journal->hold(state.grad);
}

}  // namespace

bool grad_enabled() { return enabled_here; }
void set_grad_enabled(bool enabled) { enabled_here = enabled; }

void set_requires_grad(const Tensor& leaf, bool required) {
  if (required == requires_grad(leaf)) return;
  require(is_leaf(leaf),
          "you can only change requires_grad flags of leaf variables; use detach() to get a tensor "
          "that needs no gradient");
  require(is_floating(leaf.dtype()),
          "only Tensors of floating point dtype can require gradients, and this one is {}",
          leaf.dtype());
  // Gradients stop here, so what this tensor is a view of no longer matters.
  edit_lineage(leaf) = {.requires_grad = required};
}

void detach_in_place(const Tensor& tensor) {
  require(!base_of(tensor), "Can't detach views in-place. Use detach() instead");
  edit_lineage(tensor) = {};
}

Tensor grad_of(const Tensor& tensor) {
  return tensor.impl()->autograd ? tensor.impl()->autograd->grad : Tensor();
}

void set_grad(const Tensor& tensor, Tensor grad) {
  if (grad) {
    require(grad.impl() != tensor.impl(), "a tensor cannot be its own gradient");
    require(grad.shape() == tensor.shape() && grad.dtype() == tensor.dtype(),
            "a tensor that is {} cannot have a gradient that is {}", tensor.layout(),
            grad.layout());
  }
  State& state = state_of(tensor);
  remember_grad(tensor, state);
  state.grad = std::move(grad);
}

void retain_grad(const Tensor& tensor) {
  require(requires_grad(tensor), "can't retain_grad on Tensor that has requires_grad=False");
  const Edge history = history_of(tensor);
  if (!history) return;
  state_of(tensor).retains_grad = true;
  history.node->watchers_of(history.output)->retaining = tensor.impl();
}

void set_data(const Tensor& tensor, const Tensor& source) {
  require(is_floating(source.dtype()) || !requires_grad(tensor),
          "a tensor that requires grad cannot take data that is {}", source.dtype());
  TensorImpl& impl = *tensor.impl();
  Journal* journal = Journal::current();
  if (journal != nullptr && journal->predates(impl.id) && journal->predates(impl.storage->id())) {
    // Kept until the plan has run: if that fails, the new data has no values.
    journal->remember([owner = std::weak_ptr(tensor.impl()), before = tensor.bare()] {
      const auto changed = owner.lock();
      if (!changed) return;
      changed->storage = before.storage();
      changed->layout = before.layout();
    });
  }
  if (impl.autograd) {
    if (source.shape() != tensor.shape() || source.dtype() != tensor.dtype()) {
      impl.autograd->accumulator.reset();
    }
    if (impl.storage != source.storage()) edit_lineage(tensor).base = Tensor();
  }
  impl.storage = source.storage();
  impl.layout = source.layout();
  impl.layout.is_number = false;
}

std::function<void()> add_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook) {
  return add_to(watchers_of(tensor), &Watchers::before, std::move(hook));
}

std::function<void()> add_accumulate_hook(const Tensor& leaf,
                                          std::function<Tensor(const Tensor&)> hook) {
  require(is_leaf(leaf), "post accumulate grad hooks cannot be registered on non-leaf tensors");
  return add_to(watchers_of(leaf), &Watchers::after_accumulating, std::move(hook));
}

}  // namespace wherry::autograd
