#pragma once

#include <span>

#include "dispatch/inference.h"

namespace wherry::dispatch {

// Pins the operands, finds scratch, and runs the kernel. Scratch is allocated unless it is given.
void compute(const Call& call, Inference& inference, std::span<const Tensor> outputs,
             std::span<std::byte> scratch = {});

}  // namespace wherry::dispatch
