#include "autograd/state.h"

#include "autograd/autograd.h"
#include "autograd/leaf.h"
#include "autograd/op_node.h"
#include "autograd/write_through.h"
#include "core/tracking/journal.h"

namespace wherry::autograd {
namespace {

uint64_t node_id(const Tensor& tensor) {
  const State* state = tensor.impl()->autograd.get();
  return state != nullptr && state->lineage.history ? state->lineage.history.node->id() : 0;
}

bool is_stale_view(const Lineage& lineage) {
  return lineage.base && !lineage.made_without_grad && lineage.base_node != node_id(lineage.base);
}

// The view as one step from its base's present history.
Edge history_from_base(const Tensor& view, const Tensor& base) {
  static const Schema& op = schema_named("as_strided");
  const Layout& layout = view.layout();
  Call call{.op = &op, .inputs = {base}, .attrs = {layout.shape, layout.strides, layout.offset}};
  auto node = std::make_shared<OpNode>(call);
  node->finish(call, {&view, 1});
  return {std::move(node), 0};
}

}  // namespace

State& state_of(const Tensor& tensor) {
  auto& state = tensor.impl()->autograd;
  if (!state) state = std::make_shared<State>();
  return *state;
}

Lineage& edit_lineage(const Tensor& tensor) {
  State& state = state_of(tensor);
  Journal* journal = Journal::current();
  if (journal != nullptr && journal->predates(tensor.impl()->id) &&
      std::exchange(state.lineage_journal, journal->first_id()) != journal->first_id()) {
    journal->remember([owner = std::weak_ptr(tensor.impl()), before = state.lineage] {
      if (const auto impl = owner.lock()) impl->autograd->lineage = before;
    });
  }
  return state.lineage;
}

bool requires_grad(const Tensor& tensor) {
  if (!tensor || !tensor.impl()->autograd) return false;
  const Lineage& lineage = tensor.impl()->autograd->lineage;
  return lineage.requires_grad || lineage.history || is_stale_view(lineage);
}

bool is_leaf(const Tensor& tensor) { return !history_of(tensor); }

Edge history_of(const Tensor& tensor) {
  if (!tensor.impl()->autograd) return {};
  const Lineage& lineage = tensor.impl()->autograd->lineage;
  if (is_stale_view(lineage)) {
    set_history(tensor, history_from_base(tensor, lineage.base));
    edit_lineage(tensor).base_node = node_id(lineage.base);
  }
  return lineage.history;
}

Edge edge_of(const Tensor& tensor) {
  if (!requires_grad(tensor)) return {};
  Edge history = history_of(tensor);
  return history ? history : Edge{accumulator_of(tensor), 0};
}

void set_history(const Tensor& tensor, Edge history) {
  Lineage& lineage = edit_lineage(tensor);
  if (state_of(tensor).retains_grad && lineage.history) {
    lineage.history.node->watchers_of(lineage.history.output)->retaining.reset();
    history.node->watchers_of(history.output)->retaining = tensor.impl();
  }
  lineage.history = std::move(history);
}

Tensor base_of(const Tensor& tensor) {
  return tensor.impl()->autograd ? tensor.impl()->autograd->lineage.base : Tensor();
}

void note_view(const Tensor& view, const Tensor& parent) {
  const Lineage* before = parent.impl()->autograd ? &parent.impl()->autograd->lineage : nullptr;
  Lineage& lineage = state_of(view).lineage;
  lineage.base = before != nullptr && before->base ? before->base : parent;
  lineage.base_node = node_id(lineage.base);
  lineage.made_without_grad = !grad_enabled() || (before != nullptr && before->made_without_grad);
}

bool& in_backward() {
  thread_local bool running = false;
  return running;
}

void check_writable(const Tensor& target, std::string_view op) {
  if (!target.impl()->autograd) return;
  const Lineage& lineage = target.impl()->autograd->lineage;
  constexpr std::string_view kAdvice = "Write to a clone(), or inside `with wherry.no_grad():`";
  require(!lineage.requires_grad || lineage.history,
          "{}: a leaf Variable that requires grad is being used in an in-place operation. {}", op,
          kAdvice);
  const Tensor& whole = lineage.base ? lineage.base : target;
  require(!state_of(whole).lineage.aliases_custom_input,
          "{}: this tensor is a view that a custom Function made of its input, and a write would "
          "be missing from that input's gradient. Write to a clone()",
          op);
  if (!lineage.base) return;
  require(!lineage.made_without_grad,
          "{}: this view was created in no_grad mode and is being modified inplace with grad mode "
          "enabled. Make the view and the write in the same mode",
          op);
  require(!requires_grad(lineage.base) || !is_leaf(lineage.base),
          "{}: a view of a leaf Variable that requires grad is being used in an in-place "
          "operation. {}",
          op, kAdvice);
}

void note_write(const Tensor& target, Edge write) {
  if (const Tensor base = base_of(target)) {
    set_history(base, {write_through(base, target.layout(), std::move(write)), 0});
  } else {
    set_history(target, std::move(write));
  }
}

void become_view(const Tensor& tensor, const Tensor& view, std::string_view op) {
  Edge history = history_of(view);
  if (history) check_writable(tensor, op);
  require(history || is_leaf(tensor),
          "{}: without grad mode, a tensor that has a grad_fn cannot change its shape", op);
  set_data(tensor, view);
  if (history) set_history(tensor, std::move(history));
}

}  // namespace wherry::autograd
