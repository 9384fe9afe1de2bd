// From a program to a plan: schedule, reuse and pack, again and again until the arena fits.
#pragma once

#include "plan/plan.h"

namespace wherry::plan {

// With no limit, only what is nearly free is redone.
std::optional<Plan> arrange(Program program, const Options& options,
                            std::optional<int64_t> arena_bytes);

// In the smallest arena that can be found.
Plan arrange_tightest(Program program, const Options& options);

// Starts reads early and lets writes run on, as far as that helps and fits in `arena_bytes`.
// Fills the steps' `begin` and `end`, and lengthens the slots' lives to match.
void overlap_transfers(const Program& program, Schedule& schedule, Slots& slots,
                       int64_t arena_bytes);

// Gives spilled values their places in the scratch file, and returns its size.
int64_t place_on_disk(const Program& program, Schedule& schedule);

}  // namespace wherry::plan
