#include "autograd/function.h"

#include <algorithm>

#include "api/composite.h"
#include "autograd/leaf.h"
#include "autograd/saved.h"
#include "autograd/state.h"
#include "core/storage.h"

namespace wherry::autograd {
namespace {

constexpr size_t kNowhere = SIZE_MAX;

size_t position_in(const std::vector<Tensor>& tensors, const Tensor& tensor) {
  const auto found = std::find_if(tensors.begin(), tensors.end(),
                                  [&](const Tensor& t) { return t.impl() == tensor.impl(); });
  return found == tensors.end() ? kNowhere : found - tensors.begin();
}

std::vector<Edge> edges_of(const std::vector<Tensor>& inputs) {
  std::vector<Edge> edges(inputs.size());
  std::transform(inputs.begin(), inputs.end(), edges.begin(), edge_of);
  return edges;
}

bool has_gradient(const CustomCall& call, const Tensor& output) {
  return output && is_floating(output.dtype()) &&
         position_in(call.non_differentiable, output) == kNowhere;
}

class CustomNode : public Node {
 public:
  explicit CustomNode(CustomCall& call)
      : Node(call.name, edges_of(call.inputs)),
        backward_(std::move(call.backward)),
        materialize_(call.materialize_grads) {
    for (const Tensor& input : call.inputs) is_tensor_.push_back(static_cast<bool>(input));
    for (const Tensor& output : call.outputs) outputs.push_back(output.layout());
    for (const Tensor& tensor : call.saved) {
      Kept& kept = kept_.emplace_back();
      if (!tensor) continue;
      kept.data = Saved(tensor, name());
      kept.layout = tensor.layout();
      const bool is_old = position_in(call.inputs, tensor) != kNowhere &&
                          position_in(call.dirty, tensor) == kNowhere;
      if (!is_old && has_gradient(call, tensor)) kept.output = position_in(call.outputs, tensor);
      if (kept.output == kNowhere) kept.edge = edge_of(tensor);
    }
  }

  bool has_saved() const override { return !kept_.empty(); }
  void release_saved() override { kept_.clear(); }

  void apply(Flow& flow) override {
    std::vector<Tensor> grads;
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& grad = grads.emplace_back(for_user(flow.take_grad(i)));
      if (!grad && materialize_ && outputs[i])
        grad = ops::zeros(outputs[i].shape, outputs[i].dtype);
    }
    std::vector<Tensor> saved;
    for (Kept& kept : kept_) {
      const Edge edge = kept.output == kNowhere ? kept.edge : Edge{shared_from_this(), kept.output};
      saved.push_back(
          kept.data.get(kept.layout, edge, *this, "a saved tensor", flow.is_last_use()));
    }
    std::vector<Tensor> results = backward_(std::move(grads), std::move(saved));
    while (results.size() > next().size() && !results.back()) results.pop_back();
    require(results.size() == next().size(),
            "{}: backward returned an incorrect number of gradients (expected {}, got {})",
            to_string(name()), next().size(), results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      require(is_tensor_[i] || !results[i],
              "{}: backward returned a gradient at position {}, where forward got no tensor",
              to_string(name()), i + 1);
      flow.give(i, std::move(results[i]));
    }
  }

 private:
  struct Kept {
    Saved data;
    Layout layout;
    Edge edge;
    size_t output = kNowhere;
  };
  std::vector<Kept> kept_;
  std::vector<bool> is_tensor_;  // By input.
  CustomBackward backward_;
  bool materialize_;
};

}  // namespace

std::vector<Tensor> record_custom(CustomCall call) {
  for (const Tensor& tensor : call.dirty) {
    require(position_in(call.outputs, tensor) != kNowhere,
            "{}: a tensor that is marked dirty must be returned", to_string(call.name));
    check_writable(tensor, to_string(call.name));
    // The write may have gone through NumPy or `.data`, which count none.
    tensor.storage()->note_write(call.name);
  }
  const auto node = std::make_shared<CustomNode>(call);
  std::vector<Tensor> results = call.outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& output = call.outputs[i];
    if (!output) continue;
    const bool is_dirty = position_in(call.dirty, output) != kNowhere;
    // A new tensor, since the output may be an input or a view of one.
    if (!is_dirty) results[i] = output.bare();
    if (!has_gradient(call, output)) continue;
    if (is_dirty) {
      note_write(output, {node, i});
    } else {
      set_history(results[i], {node, i});
      edit_lineage(results[i]).aliases_custom_input = std::ranges::any_of(
          call.inputs, [&](const Tensor& x) { return x && x.storage() == output.storage(); });
    }
  }
  return results;
}

}  // namespace wherry::autograd
