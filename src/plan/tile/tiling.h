// A choice of cuts, and the rewrite that carries it out.
#pragma once

#include "plan/tile/store.h"

namespace wherry::plan {

// The ops that run together for one tile before any runs for the next.
using Loop = std::vector<OpId>;

struct Tiling {
  ValueCuts values;
  std::map<OpId, OpCut> ops;
  // Every op of the program, in the new order. One that is not cut is a loop by itself. If it is
  // empty, every op is, in the old order.
  std::vector<Loop> loops;
};

// Replaces each op that is cut by a copy for each tile, and each value by its tiles. Which of them
// are in memory, and when, is then the schedule's choice, as for any other value.
void apply_tiling(Program& program, const Tiling& tiling);

// For each value, its cut if it is on disk and large, or is computed from such a value or for it,
// element by element. Ops that stop a cut only for want of an axis are added to `blocked`.
ValueCuts cuts_on_disk(const Program& program, const Variant& variant, std::vector<OpId>& blocked);

}  // namespace wherry::plan
