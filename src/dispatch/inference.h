#pragma once

#include "dispatch/call.h"

namespace wherry::dispatch {

// A call's operands before any has data.
struct Inference {
  std::vector<View> inputs;
  std::vector<View> outputs;
  DType dtype = DType::Float32;
};

// Checks the call, and makes its `Dim` attributes non-negative. Errors name the op.
Inference infer(Call& call);

// "add_" for an in-place call of add.
std::string display_name(const Call& call);

}  // namespace wherry::dispatch
