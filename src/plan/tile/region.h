// The ops and values that are cut together with one large value.
#pragma once

#include "plan/tile/tiling.h"

namespace wherry::plan {

// A program, with who depends on whom.
struct Analysis {
  explicit Analysis(const Program& analysed)
      : program(analysed), flow(analysed), before(dependencies(analysed, flow)) {}

  const Program& program;
  Flow flow;
  Dependencies before;
};

// A large value that stays whole, and the op that is the cause.
struct Obstacle {
  ValueId value = kNone;
  OpId op = kNone;
  size_t operand = 0;
  int64_t dim = kNone;  // Of that operand, if it has no axis there. Otherwise its layout is.
};

// Its cuts have tiles of one index, until their size is chosen.
struct Region : Tiling {
  std::vector<Obstacle> obstacles;
  std::vector<int64_t> factors;  // Of the extent. See Crossing.
  // Ops on small values between two loops that lack the axis, as the mean of a loss does.
  std::vector<OpId> separators;

  int64_t count_loops() const;
};

// Follows the cut through the producers and readers of values larger than `large_bytes`, and
// through smaller ones where that lets forward and backward share a loop.
Region grow_region(const Analysis& analysis, ValueId seed, const Cut& cut, int64_t large_bytes);

}  // namespace wherry::plan
