#include "autograd/op_node.h"

#include "autograd/backward.h"
#include "autograd/state.h"
#include "dispatch/dispatch.h"

namespace wherry::autograd {
namespace {

bool is_differentiable(const Schema& op, int argument) {
  return !op.gradients.empty() && op.gradients[argument].differentiable;
}

std::vector<Edge> edges_of(const Call& call) {
  std::vector<Edge> edges(call.inputs.size());
  for (size_t i = 0; i < edges.size(); ++i) {
    // What is overwritten unread has no part in the result.
    if (call.reads(i) || is_differentiable(*call.op, call.argument_at(i))) {
      edges[i] = edge_of(call.inputs[i]);
    }
  }
  return edges;
}

bool is_target(const Call& call, const Tensor& tensor) {
  if (call.form != Form::InPlace) return false;
  for (size_t i = 0; i < call.op->inplace.size(); ++i) {
    if (call.inputs[call.target_of(i)].impl() == tensor.impl()) return true;
  }
  return false;
}

}  // namespace

OpNode::OpNode(const Call& call) : Node(call.op->interned, edges_of(call)), op_(*call.op) {
  inputs_.reserve(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    inputs_.push_back(call.inputs[i].layout());
    const int argument = call.argument_at(i);
    if (!next()[i] || !is_differentiable(op_, argument)) continue;
    needed_inputs_ |= op_.gradients[argument].input_data;
    needed_outputs_ |= op_.gradients[argument].output_data;
  }
}

void OpNode::save(size_t slot, const Tensor& tensor) {
  saved_.resize(inputs_.size() + op_.outputs.size());
  saved_[slot] = Saved(tensor, name());
}

void OpNode::save_inputs(const Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (!input || !has(needed_inputs_, call.argument_at(i))) continue;
    if (is_target(call, input)) {
      const Tensor before = dispatch::copy_of(input);
      inputs_[i] = before.layout();
      save(i, before);
    } else {
      save(i, input);
    }
  }
}

void OpNode::finish(Call& call, std::span<const Tensor> results) {
  attrs_ = std::move(call.attrs);
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(results[i].layout());
    if (results[i] && has(needed_outputs_, static_cast<int>(i))) {
      save(inputs_.size() + i, results[i]);
    }
  }
}

void OpNode::apply(Flow& flow) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int argument = op_.argument_at(i, inputs_.size());
    if (!flow.wants(i) || is_differentiable(op_, argument)) continue;
    if (!op_.gradients.empty()) {
      fail(ErrorKind::NotImplemented, "the derivative of {} by '{}' is not implemented", op_.name,
           op_.tensors[argument]);
    }
    flow.give(i, constant_tensor(contiguous_layout(inputs_[i].shape, inputs_[i].dtype)));
  }
  if (op_.backward != nullptr) {
    Backward pass(*this, flow);
    op_.backward(pass);
  }
}

Backward::Backward(OpNode& node, Flow& flow) : node_(node), flow_(flow) {
  for (size_t i = 0; i < node.inputs_.size(); ++i) {
    if (!flow.wants(i)) continue;
    const int argument = node.op_.argument_at(i, node.inputs_.size());
    wanted_ |= 1U << argument;
    needed_inputs_ |= node.op_.gradients[argument].input_data;
    needed_outputs_ |= node.op_.gradients[argument].output_data;
  }
}

size_t Backward::first_of(int argument) const {
  return node_.op_.position_of(argument, node_.inputs_.size());
}

Tensor Backward::take_grad() { return flow_.take_grad(0); }
std::span<const Attr> Backward::attrs() const { return node_.attrs_; }

Tensor Backward::saved_input(int argument) {
  if (!has(needed_inputs_, argument) || node_.saved_.empty()) return {};
  const size_t i = first_of(argument);
  return node_.saved_[i].get(node_.inputs_[i], node_.next()[i], node_, node_.op_.tensors[argument],
                             flow_.is_last_use());
}

std::vector<Tensor> Backward::saved_list() {
  const int list = node_.op_.list;
  std::vector<Tensor> tensors;
  if (!has(needed_inputs_, list)) return tensors;
  for (size_t i = first_of(list); i < end_of(list); ++i) {
    tensors.push_back(node_.saved_[i].get(node_.inputs_[i], node_.next()[i], node_,
                                          node_.op_.tensors[list], flow_.is_last_use()));
  }
  return tensors;
}

Tensor Backward::saved_output(int output) {
  if (!has(needed_outputs_, output) || node_.saved_.empty()) return {};
  const Edge edge = output == 0 ? Edge{node_.shared_from_this(), 0} : Edge{};
  return node_.saved_[node_.inputs_.size() + output].get(node_.outputs[output], edge, node_,
                                                         "its result", flow_.is_last_use());
}

const Layout& Backward::input_layout(int argument) const {
  return node_.inputs_[first_of(argument)];
}

std::span<const Layout> Backward::list_layouts() const {
  const int list = node_.op_.list;
  return std::span(node_.inputs_).subspan(first_of(list), end_of(list) - first_of(list));
}

const Layout& Backward::output_layout(int output) const { return node_.outputs[output]; }

Tensor Backward::hand_over(Tensor& tensor, Mask later_readers) const {
  return wants(later_readers) ? tensor : std::move(tensor);
}

Tensor Backward::take_total(int argument) { return flow_.take_total(first_of(argument)); }

void Backward::give(int argument, Tensor gradient) {
  const size_t end = end_of(argument);
  for (size_t i = first_of(argument); i + 1 < end; ++i) flow_.give(i, gradient);
  if (first_of(argument) < end) flow_.give(end - 1, std::move(gradient));
}

void Backward::give(int argument, std::vector<Tensor> gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    flow_.give(first_of(argument) + i, std::move(gradients[i]));
  }
}

}  // namespace wherry::autograd
