// What work costs. The figures are a model, not timings, so a program always gets the same plan.
// Only their ratios matter.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

inline constexpr double kOpSeconds = 1e-6;

double memory_seconds(int64_t bytes, int threads);
double read_seconds(int64_t bytes);
double write_seconds(int64_t bytes);

// Fills the op's threads, scratch, flops, bytes_moved and seconds.
void measure(Op& op, int threads);

}  // namespace wherry::plan
