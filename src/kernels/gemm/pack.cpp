// Copies blocks of the factors into the order that the tiles read, converting them on the way.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/gemm/tiles.h"
#include "kernels/support/parallel.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// The most cells of a row that are converted at once: whole strips and whole panels.
constexpr int64_t kChunk = 384;
constexpr int64_t kLine = 64;

void prefetch(const std::byte* data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kLine) __builtin_prefetch(data + at, 0, 2);
}

// Row `k` of cells, of a matrix that has `depth` rows of elements: its own memory, or `buffer`.
const float* cell_row(const Factor& x, int64_t k, int64_t depth, int64_t count, Cell cell,
                      float* buffer) {
  if (cell == Cell::Float) {
    const Factor row = from(x, k, 0);
    if (x.dtype == DType::Float32 && x.column_step == 1)
      return reinterpret_cast<const float*>(row.data);
    read_row(row, count, buffer);
    return buffer;
  }
  BFloat16 rounded[2][kChunk];
  std::array<const BFloat16*, 2> rows{rounded[0], rounded[1]};
  for (int64_t half = 0; half < 2; ++half) {
    if (2 * k + half == depth) {
      std::fill_n(rounded[half], count, BFloat16(0));
    } else if (const Factor row = from(x, 2 * k + half, 0);
               x.dtype == DType::BFloat16 && x.column_step == 1) {
      rows[half] = reinterpret_cast<const BFloat16*>(row.data);
    } else {
      read_row(row, count, rounded[half], DType::BFloat16);
    }
  }
  const hn::RebindToUnsigned<FloatTag> words;
  for (int64_t j = 0; j < count; j += kLanes) {
    const auto low = hn::ShiftRight<16>(hn::BitCast(words, load(rows[0] + j, count - j)));
    store(hn::Or(hn::BitCast(kFloats, low), load(rows[1] + j, count - j)), buffer + j);
  }
  return buffer;
}

// Rows far apart defeat the hardware's prefetcher.
void prefetch_cell_row(const Factor& x, int64_t k, int64_t depth, int64_t count, Cell cell) {
  if (x.column_step != 1 || x.is_quantized()) return;
  const int64_t end = std::min(depth, (k + 1) * elements_in(cell));
  for (int64_t row = k * elements_in(cell); row < end; ++row) {
    prefetch(from(x, row, 0).data, count * itemsize(x.dtype));
  }
}

// The usual case, with nothing to convert. Lines are asked for at the pace of the copy.
template <class T>
void copy_runs(const Plane& b, int64_t depth, int64_t columns, const Panels& to) {
  const int64_t width = panel_width();
  constexpr int64_t kLead = 3072;  // Elements that are on their way at a time.
  const int64_t ahead = ceil_div(kLead, columns) * b.row_step;
  const int64_t whole = columns / kLanes * kLanes;
  const Panels panels = to;
  for (int64_t k = 0; k < depth; ++k) {
    const T* row = reinterpret_cast<const T*>(b.data) + k * b.row_step;
    float* target = panels.data + k * panels.depth_step;
    int64_t i = 0;
    for (int64_t j = 0; j < whole; j += kLanes) {
      __builtin_prefetch(row + ahead + j, 0, 2);
      store(load(row + j), target + i);
      i += kLanes;
      if (i < width) continue;
      target += panels.panel_step;
      i = 0;
    }
    if (whole < columns) store(load(row + whole, columns - whole), target + i);
  }
}

void copy_panels(const Factor& b, int64_t depth, int64_t columns, Cell cell, const Panels& to) {
  constexpr int64_t kAhead = 4;
  const int64_t width = panel_width();
  HWY_ALIGN float buffer[kChunk];
  for (int64_t k = 0; k < ceil_div(depth, elements_in(cell)); ++k) {
    float* panel = to.data + k * to.depth_step;
    for (int64_t first = 0; first < columns; first += kChunk) {
      const int64_t count = std::min(kChunk, columns - first);
      prefetch_cell_row(from(b, 0, first), k + kAhead, depth, count, cell);
      const float* row = cell_row(from(b, 0, first), k, depth, count, cell, buffer);
      for (int64_t j = 0; j < count; j += width, panel += to.panel_step) {
        const int64_t end = std::min(width, count - j);
        for (int64_t i = 0; i < end; i += kLanes) store(load(row + j + i, end - i), panel + i);
      }
    }
  }
}

// One vector's worth of columns that cannot be transposed where they lie.
void convert_and_transpose(const Factor& b, int64_t depth, int64_t columns, Cell cell, float* to,
                           int64_t step) {
  HWY_ALIGN float buffer[kLanes][kChunk];
  const int64_t per_cell = elements_in(cell);
  for (int64_t first = 0; first < depth; first += kChunk * per_cell) {
    const int64_t count = std::min(kChunk * per_cell, depth - first);
    const int64_t cells = ceil_div(count, per_cell);
    for (int64_t j = 0; j < columns; ++j) {
      buffer[j][cells - 1] = 0;
      read_row(transposed(from(b, first, j)), count, buffer[j], dtype_of(cell));
    }
    for (int64_t j = columns; j < kLanes; ++j) std::fill_n(buffer[j], cells, 0.F);
    transpose_rows(reinterpret_cast<const std::byte*>(buffer), sizeof(buffer[0]), cells,
                   to + first / per_cell * step, step);
  }
}

void transpose_panels(const Factor& b, int64_t depth, int64_t columns, Cell cell,
                      const Panels& to) {
  const int64_t width = panel_width();
  const bool in_cells = b.dtype == dtype_of(cell) && b.row_step == 1;
  for (int64_t j = 0; j < columns; j += kLanes) {
    float* target = to.data + j / width * to.panel_step + j % width;
    if (in_cells && depth % elements_in(cell) == 0 && j + kLanes <= columns) {
      transpose_rows(from(b, 0, j).data, b.column_step * itemsize(b.dtype),
                     depth / elements_in(cell), target, to.depth_step);
    } else {
      convert_and_transpose(from(b, 0, j), depth, std::min(kLanes, columns - j), cell, target,
                            to.depth_step);
    }
  }
}

}  // namespace

void pack_right(const Factor& b, int64_t depth, int64_t columns, Cell cell, const Panels& to) {
  if (columns > 0 && cell == Cell::Float && b.column_step == 1) {
    if (b.dtype == DType::Float32) return copy_runs<float>(b, depth, columns, to);
    if (b.dtype == DType::BFloat16) return copy_runs<BFloat16>(b, depth, columns, to);
  }
  const bool rows_are_runs = b.column_step <= 1 || b.column_step < b.row_step;
  (rows_are_runs ? copy_panels : transpose_panels)(b, depth, columns, cell, to);
}

// For a left factor whose columns are runs in memory: `a` is its transpose, [depth, rows].
void interleave_strips(const Plane& a, int64_t depth, int64_t rows, Cell cell, std::byte* to,
                       int64_t strip_step) {
  constexpr int64_t kGroup = 8;  // So many steps of a strip fill whole cache lines.
  constexpr int64_t kStepBytes = kStripRows * kCellBytes;
  HWY_ALIGN float buffer[kGroup][kChunk];
  const int64_t cells = ceil_div(depth, elements_in(cell));
  for (int64_t first = 0; first < rows; first += kChunk) {
    const int64_t count = std::min(kChunk, rows - first);
    const Plane chunk = from(a, 0, first);
    for (int64_t k = 0; k < cells; k += kGroup) {
      const int64_t steps = std::min(kGroup, cells - k);
      std::array<const float*, kGroup> source{};
      for (int64_t s = 0; s < steps; ++s) {
        prefetch_cell_row(chunk, k + kGroup + s, depth, count, cell);
        source[s] = cell_row(chunk, k + s, depth, count, cell, buffer[s]);
      }
      std::byte* target = to + first / kStripRows * strip_step + k * kStepBytes;
      int64_t i = 0;
      for (; i + kStripRows <= count; i += kStripRows, target += strip_step) {
        prefetch(target + kGroup * kStepBytes, kGroup * kStepBytes);
        for (int64_t s = 0; s < steps; ++s) {
          std::memcpy(target + s * kStepBytes, source[s] + i, kStepBytes);
        }
      }
      for (int64_t s = 0; s < steps && i < count; ++s) {
        std::memcpy(target + s * kStepBytes, source[s] + i, (count - i) * kCellBytes);
      }
    }
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

// An odd number of cache lines, so that strips do not compete for the same sets of the cache.
int64_t strip_bytes(int64_t cells) {
  return (ceil_div(kStripRows * cells * kCellBytes, 64) | 1) * 64;
}

}  // namespace

void pack_panels(const Factor& b, int64_t depth, int64_t columns, Cell cell, const Panels& to) {
  WHERRY_SIMD(pack_right)(b, depth, columns, cell, to);
}

int64_t packed_strips_bytes(int64_t rows, int64_t cells) {
  return ceil_div(rows, kStripRows) * strip_bytes(cells);
}

Strips pack_strips(const Plane& a, int64_t rows, int64_t depth, Cell cell, std::byte* to) {
  const int64_t cells = ceil_div(depth, elements_in(cell));
  if (a.row_step < a.column_step) {
    WHERRY_SIMD(interleave_strips)(transposed(a), depth, rows, cell, to, strip_bytes(cells));
    return {to, strip_bytes(cells), kCellBytes, kStripRows * kCellBytes};
  }
  const int64_t row_bytes = cells * kCellBytes;
  for (int64_t i = 0; i < rows; ++i) {
    std::byte* row = to + i * row_bytes;
    if (cells > 0) std::memset(row + row_bytes - kCellBytes, 0, kCellBytes);
    convert(from(a, i, 0).data, a.dtype, a.column_step, row, dtype_of(cell), 1, depth);
  }
  return strips_of(to, row_bytes, kCellBytes);
}

}  // namespace wherry::kernels
#endif
