// What autograd keeps for each tensor, and how a tensor finds its place on the tape.
#pragma once

#include "autograd/node.h"

namespace wherry::autograd {

struct Lineage {
  bool requires_grad = false;  // Of a leaf.
  Edge history;
  // For a view: the tensor that is no view at the start of its chain, and the node of that
  // tensor's history when the view's own was made. A write to either makes the two differ.
  Tensor base;
  uint64_t base_node = 0;
  bool made_without_grad = false;
  bool aliases_custom_input = false;  // A Function returned its input, or a view of it.
};

struct State {
  Lineage lineage;
  Tensor grad;
  std::weak_ptr<Node> accumulator;
  std::shared_ptr<Watchers> watchers;  // Of a leaf. Other tensors' are on their nodes.
  bool retains_grad = false;
  // The recordings whose journals can restore these already.
  uint64_t lineage_journal = 0;
  uint64_t grad_journal = 0;
};

State& state_of(const Tensor& tensor);
// Changes go through this, so that an abandoned recording can undo them.
Lineage& edit_lineage(const Tensor& tensor);

// The node that made the tensor; none for a leaf.
Edge history_of(const Tensor& tensor);
// Where the tensor's gradient goes; nowhere if it requires none.
Edge edge_of(const Tensor& tensor);
void set_history(const Tensor& tensor, Edge history);

Tensor base_of(const Tensor& tensor);
void note_view(const Tensor& view, const Tensor& parent);
// While the engine runs, views that are made without grad mode have no base, so that a gradient's
// memory can be reused through them.
bool& in_backward();

// Throws if a differentiable write to `target` would lose a gradient.
void check_writable(const Tensor& target, std::string_view op);
// Makes `write` the history of `target`, and part of its base's.
void note_write(const Tensor& target, Edge write);
// Gives `tensor` the layout and the history of a view of all its elements, as `t_()` does.
void become_view(const Tensor& tensor, const Tensor& view, std::string_view op);

}  // namespace wherry::autograd
