// Runs a call, below autograd: check, infer, and then compute now or record.
#pragma once

#include "dispatch/call.h"

namespace wherry::dispatch {

// The outputs; for an in-place call, its targets. An output may take over the memory of an input
// that only `call` holds, where the op's `reuse` permits.
std::vector<Tensor> run(Call& call);

// A contiguous copy, or one with the given strides.
Tensor copy_of(const Tensor& source);
Tensor copy_of(const Tensor& source, const Dims& strides);

// A contiguous, resident tensor with these values as of now, for reading: the tensor itself if it
// is one. While recording, this computes the tensor's ancestors and commits nothing.
Tensor values_of(const Tensor& tensor);

// Says what a tensor is for, in the profiler's and the planner's reports.
void label(const Tensor& tensor, const Identity& identity);

}  // namespace wherry::dispatch
