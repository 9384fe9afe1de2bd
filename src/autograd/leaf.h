// Where gradients end: in a tensor's .grad.
#pragma once

#include "autograd/node.h"

namespace wherry::autograd {

// The node that accumulates a leaf's gradient. It does not keep the leaf alive.
std::shared_ptr<Node> accumulator_of(const Tensor& leaf);

void accumulate(const Tensor& tensor, Tensor gradient);

// The gradient as a user's code gets it. That code may write to it, so it is not expanded.
Tensor for_user(Tensor gradient);

}  // namespace wherry::autograd
