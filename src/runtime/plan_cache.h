// The plans made so far, found by the structure of their records.
#pragma once

#include <atomic>

#include "plan/plan.h"

namespace wherry::runtime {

struct CachedPlan {
  plan::Plan plan;
  int64_t available_bytes = 0;       // What it was made to fit in; 0 without a budget.
  std::atomic<bool> has_run{false};  // Then its code is resident already.
};

// A 128-bit digest of all that a plan depends on. Lines, scalars and offsets into outside storages
// are not part of it.
using PlanKey = std::pair<uint64_t, uint64_t>;
PlanKey key_of(const graph::Graph& graph, const plan::Options& options);

std::shared_ptr<CachedPlan> find_plan(const PlanKey& key);
// Drops the plans used longest ago, when there are too many or they are too large together.
void keep_plan(const PlanKey& key, std::shared_ptr<CachedPlan> plan, int64_t budget);

}  // namespace wherry::runtime
