#include "kernels/attention/problem.h"

#include <algorithm>
#include <limits>

#include "kernels/support/parallel.h"

namespace wherry::kernels::tiled {
namespace {

// The matrix of x at a batch row and a head, along both of which x may broadcast.
Plane matrix_at(const View& x, int64_t batch, int64_t head) {
  const auto offset = [&](int64_t dim, int64_t index) {
    return x.ndim() >= -dim && x.shape[dim] != 1 ? index * x.strides[dim] : 0;
  };
  Plane plane = plane_of(x);
  plane.data += (offset(-4, batch) + offset(-3, head)) * itemsize(x.dtype);
  return plane;
}

}  // namespace

Problem::Problem(const View& q, const View& k, const View& v, const View& mask, double scale,
                 bool causal, int64_t diagonal, double dropout, Random random)
    : q(q),
      k(k),
      v(v),
      mask(mask),
      scale(scale),
      dropout(dropout),
      random(random),
      heads(q.shape[1]),
      key_heads(k.shape[1]),
      queries(q.shape[2]),
      keys(k.shape[2]),
      width(q.shape[3]),
      value_width(v.shape[3]),
      reach(causal ? std::clamp(diagonal, -queries, keys) : keys),
      groups(q.shape[0] * key_heads),
      sharing(key_heads == 0 ? 0 : heads / key_heads),
      group_units(sharing * ceil_div(queries, kQueryTile)) {}

Problem::Problem(const View& q, const View& k, const View& v, const Tree& tree, double scale,
                 double softcap, double dropout, Random random)
    : Problem(q, k, v, kAbsent, scale, false, 0, dropout, random) {
  this->tree = &tree;
  this->softcap = softcap;
}

int Problem::useful_threads(int threads) const {
  const double work = static_cast<double>(groups * sharing * padded(queries)) *
                      static_cast<double>(keys * (width + value_width));
  const auto most = static_cast<double>(std::clamp<int64_t>(groups * group_units, 1, threads));
  return static_cast<int>(std::clamp<double>(work / kProductGrain, 1, most));
}

Schedule Problem::schedule(int threads) const {
  Schedule best{1, 1};
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int members = 1; members <= std::min<int64_t>(threads, group_units); ++members) {
    const auto teams = static_cast<int>(std::clamp<int64_t>(groups, 1, threads / members));
    // Each member reads the group's keys and sums their gradients, which costs about half a unit.
    const int64_t time = ceil_div(groups, teams) * (2 * ceil_div(group_units, members) + 1);
    if (time >= least) continue;
    least = time;
    best = {teams, members};
  }
  return best;
}

Unit Problem::unit(int64_t group, int64_t index) const {
  const int64_t first = index / sharing * kQueryTile;
  const int64_t end = std::min(first + kQueryTile, queries);
  Span seen{};
  for (int64_t query = first; query < end; query += kBand) seen = seen.joined(keys_of_band(query));
  return {group / key_heads, group % key_heads * sharing + index % sharing, first, end - first,
          seen};
}

Span Problem::keys_of_band(int64_t first) const {
  if (tree != nullptr) return tree->band_of(first).keys;
  return {0, std::clamp<int64_t>(std::min(first + kBand, queries) + reach, 0, keys)};
}

int64_t Problem::deal(int64_t group, int member, int members, int64_t& turn,
                      std::span<Unit> units) const {
  int64_t count = 0;
  for (; count < std::ssize(units); ++count, ++turn) {
    // Back and forth, since later queries see more keys.
    const int64_t index = turn * members + (turn % 2 == 0 ? member : members - 1 - member);
    if (index >= group_units) break;
    units[count] = unit(group, index);
  }
  return count;
}

Plane Problem::rows_of(const View& x, const Unit& unit) {
  return from(matrix_at(x, unit.batch, unit.head), unit.first, 0);
}

Plane Problem::keys_of(const View& x, int64_t group, int64_t key) const {
  return from(matrix_at(x, group / key_heads, group % key_heads), key, 0);
}

int64_t Problem::draw_index(const Unit& unit, int64_t band, int64_t key) const {
  const int64_t bands = (unit.batch * heads + unit.head) * ceil_div(queries, kBand);
  return ((bands + unit.first / kBand + band) * keys + key) * kBand;
}

}  // namespace wherry::kernels::tiled
