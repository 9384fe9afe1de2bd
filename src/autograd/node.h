// The tape: a node for each differentiable call, with edges to the nodes that made its inputs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/tensor.h"
#include "core/tracking/identity.h"

namespace wherry::autograd {

class Node;

struct Edge {
  std::shared_ptr<Node> node;
  size_t output = 0;

  explicit operator bool() const { return node != nullptr; }
};

// In the order in which they were added.
using HookList = std::map<uint64_t, std::function<Tensor(const Tensor&)>>;

// Who watches the gradient of one tensor.
struct Watchers {
  HookList before;
  HookList after_accumulating;
  std::weak_ptr<TensorImpl> retaining;
};

// The engine, as one node sees it while it runs. Inputs are numbered as the node's edges are.
class Flow {
 public:
  virtual ~Flow() = default;
  virtual Tensor take_grad(size_t output) = 0;
  virtual bool wants(size_t input) const = 0;
  // The sum of the input's gradients so far, which the node must give back as part of its own.
  virtual Tensor take_total(size_t input) = 0;
  virtual void give(size_t input, Tensor gradient) = 0;
  // Whether no later backward will need what the node saved.
  virtual bool is_last_use() const = 0;
};

class Node : public std::enable_shared_from_this<Node> {
 public:
  // A node's id is larger than those of all the nodes that it leads to.
  Node(Name name, std::vector<Edge> next);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node();

  virtual void apply(Flow& flow) = 0;
  // A node that saved nothing may run again without retain_graph.
  virtual bool has_saved() const { return false; }
  virtual void release_saved() {}
  virtual bool is_accumulator() const { return false; }

  uint64_t id() const { return origin_.tape; }
  Name name() const { return name_; }
  const Origin& origin() const { return origin_; }
  const std::vector<Edge>& next() const { return next_; }
  std::shared_ptr<Watchers>& watchers_of(size_t output);

  std::vector<Layout> outputs;  // Of the forward call, and so of the gradients that arrive.
  std::vector<std::shared_ptr<Watchers>> watchers;  // By output; may be short.
  bool spent = false;                               // Backward has used up what it saved.

 private:
  Name name_;
  Origin origin_;
  std::vector<Edge> next_;
};

}  // namespace wherry::autograd
