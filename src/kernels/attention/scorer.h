// What attention's forward and backward share: moving tiles, multiplying them, and the scores.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>

#include "kernels/attention/softmax.h"
#include "kernels/pointwise/random_bits.h"
#include "kernels/support/workers.h"

namespace wherry::kernels::tiled {

// A number for each query of a unit.
template <class T>
using PerQuery = std::array<T, kQueryTile>;

// Some bands of a unit, and the keys from `key` on, of which they see at least the first and last.
template <class T>
struct Tile {
  Unit part;
  int64_t column;  // Where the part starts in its unit.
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
      std::array<std::array<Span, kQueryTile / kBand>, kSlots> seen{};
      Span read{};
      for (size_t slot = 0; slot < units.size(); ++slot) {
        for (int64_t column = 0; column < units[slot].count; column += kBand) {
          Span& keys = seen[slot][column / kBand];
          keys = seen_by(units[slot].first + column, {key, key + kKeyTile});
          read = read.joined(keys);
        }
      }
      if (read.size() <= 0) continue;
      keys_.read(problem_.keys_of(problem_.k, group, read.begin), read.size(), problem_.width);
      values_.read(problem_.keys_of(problem_.v, group, read.begin), read.size(),
                   problem_.value_width);
      for (size_t slot = 0; slot < units.size(); ++slot) {
        cover(seen[slot], 0, [&](int64_t column, int64_t columns, Span keys) {
          Unit part = units[slot];
          part.first += column;
          part.count = std::min(columns, part.count - column);
          const int64_t skipped = keys.begin - read.begin;
          const Tile<T> tile{part,
                             column,
                             keys.begin,
                             {keys.size(), padded(part.count)},
                             keys_.below(skipped),
                             values_.below(skipped)};
          if (score(slots[slot].queries.beside(column), tile)) body(slot, tile);
        });
      }
    }
  }

  // Dropout's factors for a tile of scores, or null.
  const T* kept(const Tile<T>& tile) const {
    if (problem_.dropout == 0) return nullptr;
    const auto [rows, columns] = tile.extent;
    std::array<float, kKeyTile * kBand> factors;
    for (int64_t band = 0; band < columns / kBand; ++band) {
      dropout_factors(problem_.random, problem_.dropout,
                      problem_.draw_index(tile.part, band, tile.key), rows * kBand, factors.data());
      for (int64_t row = 0; row < rows; ++row) {
        const float* run = &factors[row * kBand];
        T* to = kept_.below(row).beside(band * kBand).data;
#pragma omp simd
        for (int64_t j = 0; j < kBand; ++j) to[j] = run[j];
      }
    }
    return kept_.data;
  }

  const Matrix<T> scores;

 private:
  Span seen_by(int64_t query, Span keys) const {
    const Tree* tree = problem_.tree;
    return tree ? tree->trimmed(tree->band_of(query), keys)
                : keys.within(problem_.keys_of_band(query));
  }

  static Span joined(std::span<const Span> bands) {
    return std::accumulate(bands.begin(), bands.end(), Span{}, std::mem_fn(&Span::joined));
  }

  // The time of one tile for these bands. It has a part that grows with neither of its sides.
  static int64_t cost(std::span<const Span> bands) {
    const int64_t keys = joined(bands).size();
    return keys <= 0 ? 0 : (keys + 8) * (2 * std::ssize(bands) + 1);
  }

  // Calls visit(column, columns, keys) for one tile of all the bands, or for narrower ones where
  // those leave out enough hidden scores.
  template <class Visit>
  static void cover(std::span<const Span> bands, int64_t column, const Visit& visit) {
    const auto left = bands.first(bands.size() / 2);
    const auto right = bands.subspan(left.size());
    if (cost(left) + cost(right) < cost(bands)) {
      cover(left, column, visit);
      cover(right, column + std::ssize(left) * kBand, visit);
    } else if (const Span keys = joined(bands); keys.size() > 0) {
      visit(column, std::ssize(bands) * kBand, keys);
    }
  }

  bool score(const Matrix<T>& queries, const Tile<T>& tile) const {
    const Unit& unit = tile.part;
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
    if (const Tree* tree = problem_.tree) {
      steps<T>().hide(extent, &tree->token(key), &tree->band_of(unit.first), scores.data);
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
