// How the routes cut a product into blocks that fit the caches.
#pragma once

#include <unistd.h>

#include <algorithm>

#include "kernels/support/parallel.h"

namespace wherry::kernels {

constexpr int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }

// The size of the fewest even pieces that are at most `most`, itself a multiple of `unit`.
inline int64_t even_piece(int64_t count, int64_t most, int64_t unit) {
  count = std::max<int64_t>(count, 1);
  return round_up(count <= most ? count : ceil_div(count, ceil_div(count, most)), unit);
}

// Half of the second-level cache. Many threads get less, to keep their scratch small.
inline int64_t panel_budget(int threads) {
  static const int64_t kHalfCache = [] {
    const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return std::clamp<int64_t>(reported > 0 ? reported / 2 : 0, 128 << 10, 576 << 10);
  }();
  return std::min<int64_t>(kHalfCache, threads > 16 ? 256 << 10 : kHalfCache);
}

}  // namespace wherry::kernels
