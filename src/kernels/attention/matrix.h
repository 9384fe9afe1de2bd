// Small matrices in scratch, and their products on the calling thread.
#pragma once

#include <algorithm>

#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels::tiled {

// A row length that whole vectors cover, on every CPU.
constexpr int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

// A row-major matrix in scratch. Its step is padded().
template <class T>
struct Matrix {
  static Matrix take(Scratch& scratch, int64_t rows, int64_t columns) {
    return {scratch.take<T>(checked_product(rows, padded(columns))), padded(columns)};
  }

  Plane plane() const { return row_major(data, step); }
  Matrix below(int64_t row) const { return {data + row * step, step}; }
  Matrix beside(int64_t column) const { return {data + column, step}; }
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

}  // namespace wherry::kernels::tiled
