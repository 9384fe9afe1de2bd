#include "kernels/gemm/tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/gemm/choice.h"
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kLine = 64;
constexpr int kStepsPerFetch = 4;

struct Tile {
  const std::byte* a;
  const float* b;
  const float* bias;
  const float* start;
  float* out;
};

// Cache lines that will be wanted soon. A tile asks for them one at a time between its steps: a
// burst would take all the buffers through which b arrives.
struct Fetch {
  const std::byte* data;
  int64_t lines;
};

template <Cell kCell, int kRows, int kWidth>
class Sums {
 public:
  HWY_INLINE explicit Sums(const float* bias) {
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) {
      const Floats first = bias == nullptr ? splat(0) : load(bias + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) sums_[row][v] = first;
    }
  }

  HWY_INLINE void add_step(const std::byte* a, int64_t row_step, const float* b) {
    Floats right[kWidth];
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) right[v] = load(b + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      float cell = 0;
      std::memcpy(&cell, a + row * row_step, sizeof(cell));
      const Floats left = splat(cell);
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v) add_product(left, right[v], sums_[row][v]);
      hold(left);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) hold(right[v]);
  }

  HWY_INLINE void finish(const Block& block, const Tile& tile) {
    if (const float* start = tile.start) {
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row, start += block.start_step) {
#pragma GCC unroll 4
        for (int v = 0; v < kWidth; ++v) {
          sums_[row][v] = hn::Add(sums_[row][v], load(start + v * kLanes));
        }
      }
    }
    float* out = tile.out;
    const int64_t out_step = block.out_step;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row, out += out_step) {
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v) store(sums_[row][v], out + v * kLanes);
    }
  }

 private:
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // In an unrolled loop, GCC moves sums into the registers of factors that have just died, and
  // spills one. These two leave it no choice. Highway 1.0 also has no target with AVX-512 BF16.
  static HWY_INLINE void hold(Floats factor) { asm volatile("" : : "v"(factor.raw)); }
  static HWY_INLINE void add_product(Floats a, Floats b, Floats& sum) {
    if constexpr (kCell == Cell::Float) {
      asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    }
  }
#else
  static HWY_INLINE void hold(Floats /*factor*/) {}
  static HWY_INLINE void add_product(Floats a, Floats b, Floats& sum) {
    sum = hn::MulAdd(a, b, sum);
  }
#endif

  Floats sums_[kRows][kWidth];
};

template <Cell kCell, int kRows, int kWidth>
HWY_NOINLINE void multiply_tile(const Block& block, const Tile& tile) {
  Sums<kCell, kRows, kWidth> sums(tile.bias);
  const std::byte* a = tile.a;
  const float* b = tile.b;
  for (int64_t left = block.depth; left > 0; --left) {
    sums.add_step(a, block.a.row_step, b);
    a += block.a.depth_step;
    b += block.b.depth_step;
  }
  sums.finish(block, tile);
}

// A whole tile of packed panels. The fetches' lines add up to depth / kStepsPerFetch.
template <Cell kCell, int64_t kDepthStep>
HWY_NOINLINE void multiply_and_fetch(const Block& block, const Tile& tile, const Fetch* fetch) {
  Sums<kCell, kStripRows, kPanelVectors> sums(tile.bias);
  const int64_t row_step = kDepthStep == kCellBytes ? block.a.row_step : kCellBytes;
  const std::byte* a = tile.a;
  const float* b = tile.b;
  for (int64_t left = block.depth / kStepsPerFetch; left > 0; left -= fetch->lines, ++fetch) {
    const std::byte* const end = fetch->data + fetch->lines * kLine;
    for (const std::byte* line = fetch->data; line != end; line += kLine) {
      __builtin_prefetch(line, 0, 2);
#pragma GCC unroll 4
      for (int step = 0; step < kStepsPerFetch; ++step) {
        sums.add_step(a + step * kDepthStep, row_step, b + step * kPanel);
      }
      a += kStepsPerFetch * kDepthStep;
      b += kStepsPerFetch * kPanel;
    }
  }
  for (int64_t step = 0; step < block.depth % kStepsPerFetch; ++step) {
    sums.add_step(a + step * kDepthStep, row_step, b + step * kPanel);
  }
  sums.finish(block, tile);
}

template <Cell kCell, size_t... kIndex>
constexpr auto tile_table(std::index_sequence<kIndex...> /*all*/) {
  return std::array{
      multiply_tile<kCell, kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

template <Cell kCell>
void multiply_any(const Block& block, const Tile& tile, int64_t rows, int64_t columns) {
  static constexpr auto kTable =
      tile_table<kCell>(std::make_index_sequence<kStripRows * kPanelVectors>());
  const auto function = kTable[(rows - 1) * kPanelVectors + (columns - 1) / kLanes];
  if (columns % kLanes == 0) return function(block, tile);

  // Tiles store whole vectors, so one whose last vector is short works in a buffer.
  HWY_ALIGN float buffer[kStripRows * kPanel];
  Block buffered = block;
  buffered.out_step = kPanel;
  function(buffered, {tile.a, tile.b, tile.bias, nullptr, buffer});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      Floats sum = load(buffer + row * kPanel + j);
      if (tile.start != nullptr) {
        sum = hn::Add(sum, load(tile.start + row * block.start_step + j, columns - j));
      }
      store(sum, tile.out + row * block.out_step + j, columns - j);
    }
  }
}

// Spreads the fetching of the next strip over this strip's tiles.
class Lookahead {
 public:
  Lookahead(const Block& block, const std::byte* next_strip) : block_(block), run_(next_strip) {}

  // A tile's own results come first, then what is left of the next strip.
  const Fetch* plan(const Tile& tile) {
    count_ = 0;
    room_ = block_.depth / kStepsPerFetch;
    add_rows(tile.out, block_.out_step);
    if (tile.start != nullptr && tile.start != tile.out) add_rows(tile.start, block_.start_step);
    const int64_t run_bytes = block_.depth * kCellBytes;
    const int64_t run_lines = (run_bytes + kLine - 1) / kLine;
    for (; runs_left_ > 0 && run_lines <= room_; --runs_left_) {
      add(run_, run_lines);
      run_ += block_.a.depth_step == kCellBytes ? block_.a.row_step : run_bytes;
    }
    add(tile.b, room_);
    return fetches_.data();
  }

 private:
  // Rows of one line are so few bytes that a burst is cheaper than a loop for each.
  void add_rows(const float* first, int64_t step) {
    constexpr int64_t kRowLines = (kPanel * kCellBytes + kLine - 1) / kLine;
#pragma GCC unroll 6
    for (int64_t row = 0; row < kStripRows; ++row) {
      if constexpr (kRowLines == 1) {
        __builtin_prefetch(first + row * step + kPanel - 1, 0, 2);
      } else {
        add(first + row * step, kRowLines);
      }
    }
  }

  void add(const void* data, int64_t lines) {
    lines = std::min(lines, room_);
    fetches_[count_++] = {static_cast<const std::byte*>(data), lines};
    room_ -= lines;
  }

  const Block& block_;
  const std::byte* run_;
  int64_t runs_left_ = kStripRows;
  std::array<Fetch, 3 * kStripRows + 1> fetches_;
  size_t count_ = 0;
  int64_t room_ = 0;
};

template <Cell kCell>
void multiply_cells(const Block& block) {
  const auto fetching = block.a.depth_step == kCellBytes
                            ? multiply_and_fetch<kCell, kCellBytes>
                            : multiply_and_fetch<kCell, kStripRows * kCellBytes>;
  const std::byte* a = block.a.data;
  for (int64_t i = 0; i < block.rows; i += kStripRows, a += block.a.strip_step) {
    const int64_t rows = std::min(kStripRows, block.rows - i);
    Lookahead lookahead(block, a + block.a.strip_step);
    const float* b = block.b.data;
    for (int64_t j = 0; j < block.columns; j += kPanel, b += block.b.panel_step) {
      const int64_t columns = std::min(kPanel, block.columns - j);
      const Tile tile{
          .a = a,
          .b = b,
          .bias = block.bias == nullptr ? nullptr : block.bias + j,
          .start = block.start == nullptr ? nullptr : block.start + i * block.start_step + j,
          .out = block.out + i * block.out_step + j};
      if (block.fetches && rows == kStripRows && columns == kPanel) {
        fetching(block, tile, lookahead.plan(tile));
      } else {
        multiply_any<kCell>(block, tile, rows, columns);
      }
    }
  }
}

}  // namespace

int64_t panel_columns() { return kPanel; }

void multiply_block(const Block& block) {
#if HWY_TARGET == HWY_AVX3
  if (block.cell == Cell::Pair) return multiply_cells<Cell::Pair>(block);
#endif
  multiply_cells<Cell::Float>(block);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

void emulate_pairs(const Block& block) {
  const int64_t width = panel_width();
  for (int64_t i = 0; i < block.rows; ++i) {
    const std::byte* a =
        block.a.data + i / kStripRows * block.a.strip_step + i % kStripRows * block.a.row_step;
    for (int64_t j = 0; j < block.columns; ++j) {
      const float* b = block.b.data + j / width * block.b.panel_step + j % width;
      float sum = block.bias == nullptr ? 0 : block.bias[j];
      for (int64_t k = 0; k < block.depth; ++k) {
        std::array<BFloat16, 2> left{};
        std::memcpy(left.data(), a + k * block.a.depth_step, kCellBytes);
        const auto right = std::bit_cast<std::array<BFloat16, 2>>(b[k * block.b.depth_step]);
        sum += left[0] * right[0] + left[1] * right[1];
      }
      if (block.start != nullptr) sum += block.start[i * block.start_step + j];
      block.out[i * block.out_step + j] = sum;
    }
  }
}

}  // namespace

int64_t panel_width() { return WHERRY_SIMD(panel_columns)(); }

void multiply(const Block& block) {
  if (block.cell == Cell::Pair && !has_pair_instruction()) return emulate_pairs(block);
  WHERRY_SIMD(multiply_block)(block);
}

}  // namespace wherry::kernels
#endif
