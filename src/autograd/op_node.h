#pragma once

#include "autograd/node.h"
#include "autograd/saved.h"
#include "dispatch/call.h"

namespace wherry::autograd {

// The node of a declared op. It keeps the data that the wanted gradients read, and of all other
// tensors only the layout.
class OpNode : public Node {
 public:
  explicit OpNode(const Call& call);
  // Before the call runs, while the inputs are as they were.
  void save_inputs(const Call& call);
  // After it, when its attributes have been checked.
  void finish(Call& call, std::span<const Tensor> results);

  void apply(Flow& flow) override;
  bool has_saved() const override { return !saved_.empty(); }
  void release_saved() override { saved_.clear(); }

 private:
  friend class Backward;
  void save(size_t slot, const Tensor& tensor);

  const Schema& op_;
  Attrs attrs_;
  std::vector<Layout> inputs_;
  std::vector<Saved> saved_;  // The inputs and then the outputs, or empty.
  Mask needed_inputs_ = 0;
  Mask needed_outputs_ = 0;
};

}  // namespace wherry::autograd
