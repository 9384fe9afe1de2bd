#include "kernels/gemm/tiles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// Six rows of sums, one row of b and one cell of a fill the registers: 32, or 16.
constexpr int kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t kPanel = kVectors * kLanes;

struct Tile {
  const std::byte* a;
  const float* b;
  const float* bias;
  const float* start;
  int64_t start_step;
  float* out;
  int64_t out_step;
};

template <Cell kCell>
HWY_INLINE void add_product(Floats a, Floats b, Floats& sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kCell == Cell::Pair) {
    // Highway 1.0 has no target with this instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return;
  }
#endif
  sum = hn::MulAdd(a, b, sum);
}

template <Cell kCell, int kRows, int kWidth>
HWY_INLINE void add_step(const std::byte* a, int64_t row_step, const float* b,
                         Floats (&sums)[kRows][kWidth]) {
  Floats right[kWidth];
#pragma GCC unroll 4
  for (int v = 0; v < kWidth; ++v) right[v] = load(b + v * kLanes);
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    float cell = 0;
    std::memcpy(&cell, a + row * row_step, sizeof(cell));
    const Floats left = splat(cell);
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) add_product<kCell>(left, right[v], sums[row][v]);
  }
}

template <Cell kCell, int kRows, int kWidth>
HWY_NOINLINE void multiply_tile(const Block& block, const Tile& tile) {
  Floats sums[kRows][kWidth];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) {
      sums[row][v] = tile.bias == nullptr ? splat(0) : load(tile.bias + v * kLanes);
      __builtin_prefetch(tile.out + row * tile.out_step + v * kLanes);
    }
  }
  const std::byte* a = tile.a;
  const float* b = tile.b;
  const int64_t row_step = block.a.row_step;
  const int64_t a_step = block.a.depth_step;
  const int64_t b_step = block.b.depth_step;
  for (int64_t left = block.depth; left > 0; --left, a += a_step, b += b_step) {
    add_step<kCell>(a, row_step, b, sums);
  }
  const float* start = tile.start;
  float* out = tile.out;
  const int64_t start_step = tile.start_step;
  const int64_t out_step = tile.out_step;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) {
      Floats sum = sums[row][v];
      if (start != nullptr) sum = hn::Add(sum, load(start + row * start_step + v * kLanes));
      store(sum, out + row * out_step + v * kLanes);
    }
  }
}

using TileFunction = void (*)(const Block&, const Tile&);

template <Cell kCell, size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> tile_table(std::index_sequence<kIndex...>) {
  return {multiply_tile<kCell, kIndex / kVectors + 1, kIndex % kVectors + 1>...};
}

TileFunction tile_function(Cell cell, int64_t rows, int64_t columns) {
  constexpr std::make_index_sequence<kStripRows * kVectors> kAll;
  constexpr Cell kPairIfAny = HWY_TARGET == HWY_AVX3 ? Cell::Pair : Cell::Float;
  static constexpr std::array kTables{tile_table<Cell::Float>(kAll), tile_table<kPairIfAny>(kAll)};
  return kTables[static_cast<size_t>(cell)][(rows - 1) * kVectors + (columns - 1) / kLanes];
}

// Tiles store whole vectors, so one whose last vector is short works in a buffer.
void multiply_ragged(const Block& block, const Tile& tile, int64_t rows, int64_t columns) {
  HWY_ALIGN float buffer[kStripRows * kPanel];
  Tile inner = tile;
  inner.start = nullptr;
  inner.out = buffer;
  inner.out_step = kPanel;
  tile_function(block.cell, rows, columns)(block, inner);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      Floats sum = load(buffer + row * kPanel + j);
      if (tile.start != nullptr) {
        sum = hn::Add(sum, load(tile.start + row * tile.start_step + j, columns - j));
      }
      store(sum, tile.out + row * tile.out_step + j, columns - j);
    }
  }
}

}  // namespace

int64_t panel_columns() { return kPanel; }

void multiply_block(const Block& block) {
  const std::byte* a = block.a.data;
  for (int64_t i = 0; i < block.rows; i += kStripRows, a += block.a.strip_step) {
    const int64_t rows = std::min(kStripRows, block.rows - i);
    const float* b = block.b.data;
    for (int64_t j = 0; j < block.columns; j += kPanel, b += block.b.panel_step) {
      const int64_t columns = std::min(kPanel, block.columns - j);
      const Tile tile{
          .a = a,
          .b = b,
          .bias = block.bias == nullptr ? nullptr : block.bias + j,
          .start = block.start == nullptr ? nullptr : block.start + i * block.start_step + j,
          .start_step = block.start_step,
          .out = block.out + i * block.out_step + j,
          .out_step = block.out_step};
      if (columns % kLanes == 0) {
        tile_function(block.cell, rows, columns)(block, tile);
      } else {
        multiply_ragged(block, tile, rows, columns);
      }
    }
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

bool multiplies_pairs() {
#if defined(__x86_64__)
  return isa() == Isa::Avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

int64_t panel_width() { return WHERRY_SIMD(panel_columns)(); }

void multiply(const Block& block) { WHERRY_SIMD(multiply_block)(block); }

}  // namespace wherry::kernels
#endif
