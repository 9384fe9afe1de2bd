// What tiles a region should have, and what they cost.
#pragma once

#include "plan/tile/region.h"

namespace wherry::plan {

struct Appraisal {
  int64_t each = 0;  // The indices in a tile.
  // The time that is added, as a share of the region's own, and much more for what is still large.
  double cost = 0;
  bool is_good = false;        // No other cut need be tried.
  bool is_final = false;       // The tiles need not be cut again.
  std::vector<ValueId> again;  // Large values that a later loop needs.
};

// `added_seconds` is what it took to decompose ops for this region.
Appraisal appraise(const Analysis& analysis, const Region& region, ValueId seed,
                   int64_t large_bytes, const Variant& variant, double added_seconds);

}  // namespace wherry::plan
