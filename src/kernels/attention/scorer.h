// What attention's forward and backward share: moving tiles, multiplying them, and the scores.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/attention/softmax.h"
#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"
#include "kernels/pointwise/random_bits.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels::tiled {

// A row-major matrix in scratch. Its step is padded().
template <class T>
struct Matrix {
  static Matrix take(Scratch& scratch, int64_t rows, int64_t columns) {
    return {scratch.take<T>(checked_product(rows, padded(columns))), padded(columns)};
  }

  Plane plane() const { return row_major(data, step); }
  Matrix below(int64_t row) const { return {data + row * step, step}; }
  void clear(int64_t rows) const { std::fill_n(data, rows * step, T{0}); }

  // Fills the rows up to padded(columns) with zeros.
  void read(const Plane& source, int64_t rows, int64_t columns) const {
    if (columns != padded(columns)) clear(rows);
    if (rows == 0 || columns == 0) return;
    if constexpr (std::is_same_v<T, float>) {
      pack_panels(source, rows, columns, Cell::Float, panels_of(data, step));
    } else {
      convert(source, plane(), rows, columns);
    }
  }

  // this = a @ b, or this += a @ b. `a` is the plane of a Matrix, or its transpose.
  void product(const Plane& a, const Matrix& b, int64_t rows, int64_t columns, int64_t depth,
               bool adds) const {
    if constexpr (std::is_same_v<T, float>) {
      multiply({.rows = rows,
                .columns = columns,
                .depth = depth,
                .a = strips_of(a.data, a.row_step * kCellBytes, a.column_step * kCellBytes),
                .b = panels_of(b.data, b.step),
                .out = data,
                .out_step = step,
                .start = adds ? data : nullptr,
                .start_step = step});
    } else {
      Product exact{rows, columns, depth, a, b.plane(), plane()};
      if (adds) exact.addend = plane();
      exact_product(exact);
    }
  }

  T* data = nullptr;
  int64_t step = 0;
};

// A number for each query of a unit.
template <class T>
using PerQuery = std::array<T, kQueryTile>;

// One thread's tile of keys and values, and its scores for one unit after another.
template <class T>
class Scorer {
 public:
  Scorer(const Problem& problem, Scratch& scratch)
      : keys(Matrix<T>::take(scratch, most_keys(problem), problem.width)),
        values(Matrix<T>::take(scratch, most_keys(problem), problem.value_width)),
        scores(Matrix<T>::take(scratch, most_keys(problem), kQueryTile)),
        problem_(problem),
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

  // Calls body(slot, key, extent) for each tile of scores in which units[slot] sees anything.
  template <class Body, class Slot>
  void for_each_tile(int64_t group, std::span<const Unit> units, const Slot* slots,
                     const Body& body) const {
    const int64_t end = units.back().keys;
    for (int64_t key = 0; key < end; key += kKeyTile) {
      const int64_t count = std::min(kKeyTile, end - key);
      keys.read(problem_.keys_of(problem_.k, group, key), count, problem_.width);
      values.read(problem_.keys_of(problem_.v, group, key), count, problem_.value_width);
      for (size_t slot = 0; slot < units.size(); ++slot) {
        const Unit& unit = units[slot];
        const Extent extent{std::min(count, unit.keys - key), padded(unit.count)};
        if (extent.rows > 0 && score(unit, slots[slot].queries, key, extent)) {
          body(slot, key, extent);
        }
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

  const Matrix<T> keys;
  const Matrix<T> values;
  const Matrix<T> scores;

 private:
  bool score(const Unit& unit, const Matrix<T>& queries, int64_t key, Extent extent) const {
    const View& mask = problem_.mask;
    if (mask) {
      scores.read(transposed(from(Problem::rows_of(mask, unit), 0, key)), extent.rows, unit.count);
      if (!steps<T>().prepare_mask(extent, mask.dtype == DType::Bool, scores.data)) return false;
    }
    scores.product(keys.plane(), queries, extent.rows, extent.columns, problem_.width,
                   mask.present);
    // The last key that the unit's first query sees. Each later key is hidden from one more.
    const int64_t last_seen = unit.first + problem_.reach - key;
    for (int64_t row = std::max<int64_t>(last_seen + 1, 0); row < extent.rows; ++row) {
      std::fill_n(scores.below(row).data, row - last_seen, -std::numeric_limits<T>::infinity());
    }
    return true;
  }

  const Problem& problem_;
  Matrix<T> kept_;
  Matrix<T> rows_;
  PerQuery<T> scales_;
};

// The bytes of one Worker, whose constructor takes its arrays from a Scratch.
template <template <class> class Worker>
int64_t worker_bytes(const Problem& problem) {
  Scratch counter;
  if (problem.q.dtype == DType::Float64) {
    const Worker<double> worker(problem, counter);
  } else {
    const Worker<float> worker(problem, counter);
  }
  return counter.bytes();
}

// The Worker on a part's share of the scratch.
template <class Worker>
Worker worker_for(const Context& ctx, const Problem& problem, int64_t bytes, int part) {
  Scratch scratch(Context{.scratch = ctx.scratch.subspan(part * bytes, bytes)});
  return Worker(problem, scratch);
}

}  // namespace wherry::kernels::tiled
