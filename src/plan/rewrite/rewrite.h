// What the planner and the tiler ask of the rewrites, besides running them.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

// The gradients whose updates wait for a number that depends on them all, as in clipping by norm.
int64_t clipped_gradient_bytes(const Program& program);

// Whether the op can be written as others, which can be cut along a dimension that it cannot.
bool can_decompose(const Program& program, const Op& op);
void decompose(Program& program, const std::vector<OpId>& ops);

// Whether it is a + b, with no factor. inspected_scalars() covers the answer.
bool is_plain_add(const Schema& op, const Attrs& attrs);

// What the passes read of a node's scalars. Records that differ in this get different plans.
int inspected_scalars(const graph::Node& node);

}  // namespace wherry::plan
