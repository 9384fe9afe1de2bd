// One form for the ops that multiply rows of float32 by a matrix, so that they can share work.
#pragma once

#include "plan/ir/builder.h"

namespace wherry::plan {

// The arguments and the result of a fused_linear, with all rows in one dimension.
struct Linear {
  Use x, weight, bias, addend, thin_x, thin_weight, packed_x, out;
  int64_t type = 0;
  bool transposed = false;

  int64_t rows() const { return out.layout->shape[0]; }
  int64_t columns() const { return out.layout->shape[1]; }
  int64_t depth() const { return x.layout->shape[1]; }
};

// Nothing for any other op, for one that may be skipped at run time, and for one whose result is
// too small to be worth a rewrite.
std::optional<Linear> as_linear(const Program& program, const Op& op, const Thresholds& thresholds);

// The op that makes `linear.out`, in place of `replaced`, which made it before.
void emit_linear(Builder& builder, const Linear& linear, const Op& replaced);

}  // namespace wherry::plan
