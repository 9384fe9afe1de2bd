// What an op's generated gradient formulas see. Arguments are the op's tensor arguments, by
// position.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "schema/schema.h"

namespace wherry::autograd {

class Flow;
class OpNode;

class Backward {
 public:
  Backward(OpNode& node, Flow& flow);

  Tensor take_grad();
  std::span<const Attr> attrs() const;
  // Absent unless a wanted gradient reads it.
  Tensor saved_input(int argument);
  std::vector<Tensor> saved_list();
  Tensor saved_output(int output);
  const Layout& input_layout(int argument) const;
  std::span<const Layout> list_layouts() const;
  const Layout& output_layout(int output) const;

  bool wants(Mask arguments) const { return (wanted_ & arguments) != 0; }
  // The tensor, which is given up unless a gradient of `later_readers` is wanted.
  Tensor hand_over(Tensor& tensor, Mask later_readers) const;
  Tensor take_total(int argument);
  void give(int argument, Tensor gradient);
  void give(int argument, std::vector<Tensor> gradients);

 private:
  size_t first_of(int argument) const;
  size_t end_of(int argument) const { return first_of(argument + 1); }

  OpNode& node_;
  Flow& flow_;
  Mask wanted_ = 0;
  Mask needed_inputs_ = 0;
  Mask needed_outputs_ = 0;
};

}  // namespace wherry::autograd
