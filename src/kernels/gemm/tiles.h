// The register-tiled core of our matrix products, and the packing that feeds it.
//
// It works on 32-bit cells. A cell is one float32, or two bfloat16 that follow each other in
// depth, which AVX-512 BF16 multiplies and adds in one instruction.
#pragma once

#include "kernels/gemm/factor.h"

namespace wherry::kernels {

enum class Cell : uint8_t { Float, Pair };

constexpr int64_t elements_in(Cell cell) { return cell == Cell::Pair ? 2 : 1; }
constexpr DType dtype_of(Cell cell) {
  return cell == Cell::Pair ? DType::BFloat16 : DType::Float32;
}
inline constexpr int64_t kCellBytes = 4;

// A tile is a strip of this many rows by a panel of panel_width() columns.
inline constexpr int64_t kStripRows = 6;
inline constexpr int64_t kWidestPanel = 64;  // Every panel's width divides it.
int64_t panel_width();

// The left factor: any layout of cells, with steps in bytes.
struct Strips {
  const std::byte* data;
  int64_t strip_step;
  int64_t row_step;
  int64_t depth_step;
};

inline Strips strips_of(const void* data, int64_t row_bytes, int64_t depth_bytes) {
  return {static_cast<const std::byte*>(data), kStripRows * row_bytes, row_bytes, depth_bytes};
}

// The right factor, with steps in cells. Its rows can be read up to a multiple of 16 columns.
struct Panels {
  float* data;
  int64_t panel_step;
  int64_t depth_step;
};

inline Panels panels_of(float* rows, int64_t row_step) { return {rows, panel_width(), row_step}; }

// out = a @ b + start + bias, all but the factors in float32. `start` may be out itself.
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t depth;  // In cells.
  Strips a;
  Panels b;
  float* out;
  int64_t out_step;
  const float* start = nullptr;
  int64_t start_step = 0;
  const float* bias = nullptr;  // Readable as far as b's rows are.
  Cell cell = Cell::Float;
  // Whether a and out may be far from the cache. Then b must be packed, and a's rows be runs of
  // cells or packed.
  bool fetches = false;
};

void multiply(const Block& block);

// Here `depth` counts elements. The last vector of each row is filled up with zeros.
void pack_panels(const Factor& b, int64_t depth, int64_t columns, Cell cell, const Panels& to);

int64_t packed_strips_bytes(int64_t rows, int64_t cells);
Strips pack_strips(const Plane& a, int64_t rows, int64_t depth, Cell cell, std::byte* to);

}  // namespace wherry::kernels
