// From a program to a plan: schedule, reuse and pack, again and again until the arena fits.
#pragma once

#include "plan/plan.h"

namespace wherry::plan {

// With no limit, only what is nearly free is redone.
std::optional<Plan> arrange(Program program, const Options& options,
                            std::optional<int64_t> arena_bytes);

// In the smallest arena that can be found. Nothing if that is certain to be `to_beat` or more.
std::optional<Plan> arrange_tightest(Program program, const Options& options, int64_t to_beat);

}  // namespace wherry::plan
