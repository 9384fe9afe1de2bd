// What attention's forward and backward share: moving tiles, multiplying them, and the scores.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/attention/softmax.h"
#include "kernels/pointwise/random_bits.h"
#include "kernels/support/workers.h"

namespace wherry::kernels::tiled {

// A number for each query of a unit.
template <class T>
using PerQuery = std::array<T, kQueryTile>;

// Keys from `key` on with their values, of which a unit sees at least the first and the last.
template <class T>
struct Tile {
  int64_t key;
  Extent extent;
  Matrix<T> keys;
  Matrix<T> values;
};

// One thread's tile of keys and values, and its scores for one unit after another.
template <class T>
class Scorer {
 public:
  Scorer(const Problem& problem, Scratch& scratch)
      : scores(Matrix<T>::take(scratch, most_keys(problem), kQueryTile)),
        problem_(problem),
        keys_(Matrix<T>::take(scratch, most_keys(problem), problem.width)),
        values_(Matrix<T>::take(scratch, most_keys(problem), problem.value_width)),
        kept_(Matrix<T>::take(scratch, most_keys(problem), kQueryTile)),
        rows_(Matrix<T>::take(scratch, std::min(kQueryTile, problem.queries),
                              std::max(problem.width, problem.value_width))) {
    scales_.fill(static_cast<T>(problem.scale));
  }

  static int64_t most_keys(const Problem& problem) { return std::min(kKeyTile, problem.keys); }

  void scale(Extent extent, const Matrix<T>& tile) const {
    steps<T>().scale_columns(extent, scales_.data(), tile.data);
  }

  // The queries as columns, scaled.
  void read_queries(const Plane& rows, const Unit& unit, const Matrix<T>& columns) const {
    columns.read(transposed(rows), problem_.width, unit.count);
    scale({problem_.width, padded(unit.count)}, columns);
  }

  // Stores a tile that has a column for each query in a tensor that has a row for each.
  void write(const Matrix<T>& columns, const Unit& unit, const View& x) const {
    rows_.read(transposed(columns.plane()), unit.count, x.shape[3]);
    convert(rows_.plane(), Problem::rows_of(x, unit), unit.count, x.shape[3]);
  }

  // Calls body(slot, tile) for each tile of scores in which units[slot] sees anything.
  template <class Body, class Slot, size_t kSlots>
  void for_each_tile(int64_t group, std::span<const Unit> units,
                     const std::array<Slot, kSlots>& slots, const Body& body) const {
    Span all{};
    for (const Unit& unit : units) all = all.joined(unit.keys);
    for (int64_t key = all.begin; key < all.end; key += kKeyTile) {
      std::array<Span, kSlots> seen{};
      Span read{};
      for (size_t slot = 0; slot < units.size(); ++slot) {
        seen[slot] = units[slot].keys.within({key, key + kKeyTile});
        if (problem_.tree) seen[slot] = problem_.tree->trimmed(units[slot].first, seen[slot]);
        read = read.joined(seen[slot]);
      }
      if (read.size() <= 0) continue;
      keys_.read(problem_.keys_of(problem_.k, group, read.begin), read.size(), problem_.width);
      values_.read(problem_.keys_of(problem_.v, group, read.begin), read.size(),
                   problem_.value_width);
      for (size_t slot = 0; slot < units.size(); ++slot) {
        if (seen[slot].size() <= 0) continue;
        const int64_t skipped = seen[slot].begin - read.begin;
        const Tile<T> tile{seen[slot].begin,
                           {seen[slot].size(), padded(units[slot].count)},
                           keys_.below(skipped),
                           values_.below(skipped)};
        if (score(units[slot], slots[slot].queries, tile)) body(slot, tile);
      }
    }
  }

  // Dropout's factors for a tile of scores, or null.
  const T* kept(const Unit& unit, int64_t key, int64_t count) const {
    if (problem_.dropout == 0) return nullptr;
    const int64_t first = problem_.draw_index(unit, key);
    if constexpr (std::is_same_v<T, float>) {
      dropout_factors(problem_.random, problem_.dropout, first, count * kQueryTile, kept_.data);
    } else {
      PerQuery<float> row;
      for (int64_t at = 0; at < count * kQueryTile; at += kQueryTile) {
        dropout_factors(problem_.random, problem_.dropout, first + at, kQueryTile, row.data());
        std::copy(row.begin(), row.end(), kept_.data + at);
      }
    }
    return kept_.data;
  }

  const Matrix<T> scores;

 private:
  bool score(const Unit& unit, const Matrix<T>& queries, const Tile<T>& tile) const {
    const int64_t key = tile.key;
    const Extent extent = tile.extent;
    const View& mask = problem_.mask;
    if (mask) {
      scores.read(transposed(from(Problem::rows_of(mask, unit), 0, key)), extent.rows, unit.count);
      if (!steps<T>().prepare_mask(extent, mask.dtype == DType::Bool, scores.data)) return false;
    }
    scores.product(tile.keys.plane(), queries, extent.rows, extent.columns, problem_.width,
                   mask.present);
    if (problem_.softcap != 0)
      steps<T>().cap(extent, static_cast<T>(problem_.softcap), scores.data);
    if (problem_.tree) {
      problem_.tree->hide(unit.first, {key, key + extent.rows}, scores.data);
      return true;
    }
    // The last key that the unit's first query sees. Each later key is hidden from one more.
    const int64_t last_seen = unit.first + problem_.reach - key;
    for (int64_t row = std::max<int64_t>(last_seen + 1, 0); row < extent.rows; ++row) {
      std::fill_n(scores.below(row).data, row - last_seen, -std::numeric_limits<T>::infinity());
    }
    return true;
  }

  const Problem& problem_;
  Matrix<T> keys_;
  Matrix<T> values_;
  Matrix<T> kept_;
  Matrix<T> rows_;
  PerQuery<T> scales_;
};

}  // namespace wherry::kernels::tiled
