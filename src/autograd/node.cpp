#include "autograd/node.h"

#include "core/tracking/trace.h"

namespace wherry::autograd {

Node::Node(Name name, std::vector<Edge> next)
    : name_(name), origin_(current_origin()), next_(std::move(next)) {
  origin_.tape = trace::next_id();
}

// A long chain would overflow the stack if each node destroyed the next.
Node::~Node() {
  std::vector<Edge> pending = std::move(next_);
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back().node);
    pending.pop_back();
    if (node.use_count() != 1) continue;
    for (Edge& edge : node->next_) pending.push_back(std::move(edge));
    node->next_.clear();
  }
}

std::shared_ptr<Watchers>& Node::watchers_of(size_t output) {
  if (watchers.size() <= output) watchers.resize(output + 1);
  if (!watchers[output]) watchers[output] = std::make_shared<Watchers>();
  return watchers[output];
}

}  // namespace wherry::autograd
