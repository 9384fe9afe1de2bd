// An attention call, cut into tiles and dealt out to threads.
//
// A group is one head of keys and values in one batch row, with the query heads that share it. A
// unit is up to kQueryTile queries of one of those heads.
#pragma once

#include <span>

#include "kernels/attention/matrix.h"
#include "kernels/attention/tree.h"
#include "kernels/gemm/gemm.h"

namespace wherry::kernels::tiled {

struct Unit {
  int64_t batch;
  int64_t head;
  int64_t first;
  int64_t count;
  Span keys;  // No query of the unit sees a key outside it.
};

// Teams take whole groups, and a team's members take units of its group.
struct Schedule {
  int teams;
  int members;

  int shares() const { return teams * members; }
};

inline const View kAbsent;

struct Problem {
  Problem(const View& q, const View& k, const View& v, const View& mask, double scale, bool causal,
          int64_t diagonal, double dropout, Random random);
  Problem(const View& q, const View& k, const View& v, const Tree& tree, double scale,
          double softcap, double dropout, Random random);

  // As many as the work pays for.
  int useful_threads(int threads) const;
  // One share for each thread, as even as can be.
  Schedule schedule(int threads) const;
  // A group's units in order: for each tile of queries, every head.
  Unit unit(int64_t group, int64_t index) const;
  // The keys that the band of queries from `first` on may see.
  Span keys_of_band(int64_t first) const;
  // Fills `units` with a member's next ones, advances `turn`, and says how many there were.
  int64_t deal(int64_t group, int member, int members, int64_t& turn, std::span<Unit> units) const;

  // From the unit's first query on, in a tensor shaped like q or the mask.
  static Plane rows_of(const View& x, const Unit& unit);
  // From `key` on, in a tensor shaped like k.
  Plane keys_of(const View& x, int64_t group, int64_t key) const;
  // The unit's place in lse.
  int64_t query_index(const Unit& unit) const {
    return (unit.batch * heads + unit.head) * queries + unit.first;
  }
  // The element of the random draw that belongs to this key and the first query of a unit's band.
  int64_t draw_index(const Unit& unit, int64_t band, int64_t key) const;

  const View& q;
  const View& k;
  const View& v;
  const View& mask;
  const Tree* tree = nullptr;  // In place of a mask and of `reach`.
  double scale;
  double softcap = 0;
  double dropout;
  Random random;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  int64_t reach;  // Query i sees keys up to i + reach.
  int64_t groups;
  int64_t sharing;  // Query heads in a group.
  int64_t group_units;
};

}  // namespace wherry::kernels::tiled
