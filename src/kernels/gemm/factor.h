// The factors of a product: matrices in memory, of floats or of GGUF blocks.
#pragma once

#include <utility>

#include "kernels/support/convert.h"
#include "schema/rules/quantized.h"

namespace wherry::kernels {

using rules::BlockType;

// The part of a matrix that starts at this element. A scratch query's matrices have no data.
inline Plane from(const Plane& x, int64_t row, int64_t column) {
  const int64_t skipped = (row * x.row_step + column * x.column_step) * itemsize(x.dtype);
  return {x.data == nullptr ? nullptr : x.data + skipped, x.dtype, x.row_step, x.column_step};
}

inline Plane transposed(const Plane& x) { return {x.data, x.dtype, x.column_step, x.row_step}; }

template <class T>
Plane row_major(T* data, int64_t row_step) {
  return {reinterpret_cast<std::byte*>(data), kDTypeOf<T>, row_step, 1};
}

// The last two dimensions of x. One that is missing or of size 1 gets step 0, so it broadcasts.
inline Plane plane_of(const View& x) {
  const auto step = [&](int64_t dim) {
    return x.ndim() >= -dim && x.shape[dim] != 1 ? x.strides[dim] : 0;
  };
  return {x.data, x.dtype, step(-2), step(-1)};
}

// Every block format can be read in groups of so many values.
inline constexpr int64_t kGroupValues = 32;

// A plane that may be quantized. Then its steps count values, one of them is 1, and it is cut in
// that direction only between groups.
struct Factor : Plane {
  Factor(const Plane& plane = {}) : Plane(plane) {}

  bool is_quantized() const { return blocks != BlockType::None; }

  BlockType blocks = BlockType::None;
  int64_t first = 0;  // The values of the blocks at `data` that come before the matrix.
};

inline Factor from(Factor x, int64_t row, int64_t column) {
  if (!x.is_quantized()) return from(static_cast<const Plane&>(x), row, column);
  x.first += row * x.row_step + column * x.column_step;
  return x;
}

inline Factor transposed(Factor x) {
  std::swap(x.row_step, x.column_step);
  return x;
}

// Contiguous rows of blocks.
inline Factor quantized_rows(const View& blocks, int64_t type) {
  Factor x(Plane{blocks.data, blocks.dtype, rules::unpacked_shape(blocks, type)[-1], 1});
  x.blocks = static_cast<BlockType>(type);
  return x;
}

// The memory of a matrix, as runs of bytes.
struct Runs {
  const std::byte* data = nullptr;
  int64_t step = 0;
  int64_t bytes = 0;
  int64_t count = 0;
};

// One of x's steps must be 1.
Runs runs_of(Factor x, int64_t rows, int64_t columns);

// Rows of a quantized matrix whose columns have step 1.
void unpack_rows(const Factor& x, int64_t rows, int64_t columns, float* to, int64_t row_step);

// The first `count` elements of x's first row, as a run of float32 or bfloat16.
void read_row(const Factor& x, int64_t count, void* to, DType dtype = DType::Float32);

}  // namespace wherry::kernels
