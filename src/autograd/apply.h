#pragma once

#include "dispatch/call.h"

namespace wherry::autograd {

// Runs a call, and puts it on the tape if gradients flow through it.
std::vector<Tensor> apply(Call call);

}  // namespace wherry::autograd
