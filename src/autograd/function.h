// Ops whose backward the user writes.
#pragma once

#include <functional>
#include <vector>

#include "core/tensor.h"
#include "core/tracking/identity.h"

namespace wherry::autograd {

// From the outputs' gradients and the saved tensors to the inputs' gradients. Any may be absent.
using CustomBackward =
    std::function<std::vector<Tensor>(std::vector<Tensor> grads, std::vector<Tensor> saved)>;

// A forward that has just run with gradients off. Arguments that are no tensors are absent.
struct CustomCall {
  Name name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> saved;
  std::vector<Tensor> dirty;  // The inputs that it wrote to.
  std::vector<Tensor> non_differentiable;
  bool materialize_grads = true;  // Backward gets zeros for outputs that have no gradient.
  CustomBackward backward;
};

// Puts the call on the tape, and returns its outputs with their history.
std::vector<Tensor> record_custom(CustomCall call);

}  // namespace wherry::autograd
