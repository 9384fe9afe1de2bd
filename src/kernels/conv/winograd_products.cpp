// The matrix products of Winograd's method. Its transforms leave the operands packed.
#include "kernels/conv/winograd.h"
#include "kernels/support/isa.h"
#include "kernels/support/parallel.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using namespace winograd;

// Rows of two vectors that fit in the registers; and the most of those that divide a block.
constexpr int kRows = kLanes == 16 ? 14 : kLanes == 8 ? 6 : 4;
constexpr int kBlockRows = kLanes == 16 ? 8 : 4;

template <int Rows>
struct Sums {
  HWY_INLINE Sums() {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) left[row] = right[row] = splat(0);
  }
  HWY_INLINE void add(const float* factors, int64_t step, Floats first, Floats second) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const Floats factor = splat(factors[row * step]);
      left[row] = hn::MulAdd(factor, first, left[row]);
      right[row] = hn::MulAdd(factor, second, right[row]);
    }
  }
  Floats left[Rows];
  Floats right[Rows];
};

HWY_INLINE float* result_column(const Product& product, int64_t column) {
  return product.results + column / kBlock * product.capacity * kBlock + column % kBlock;
}

// Meanwhile it fetches `pace` floats of the next panel for each row of this one.
template <int Rows>
void multiply_rows(const Product& product, int64_t first, int64_t rows, int64_t column,
                   const float* ahead, int64_t pace) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_rows<Rows - 1>(product, first, rows, column, ahead, pace);
  }
  Sums<Rows> sums;
  const float* filters = product.filters + column;
  for (int64_t block = 0; block < product.depth; block += kBlock) {
    const float* inputs = product.inputs + block * product.capacity + first * kBlock;
    for (int64_t i = 0; i < kBlock; ++i, filters += kPanel, ahead += pace) {
      __builtin_prefetch(ahead, 0, 2);
      sums.add(inputs + i, kBlock, load(filters), load(filters + kLanes));
    }
  }
  float* left = result_column(product, column) + first * kBlock;
  float* right = result_column(product, column + kLanes) + first * kBlock;
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
    store(sums.left[row], left + row * kBlock);
    store(sums.right[row], right + row * kBlock);
  }
}

void multiply_panel(const Product& product) {
  const int groups = static_cast<int>(ceil_div(product.tiles, kRows));
  const int64_t pace = std::min(kBlock, ceil_div(2 * kLanes, groups));
  const float* ahead = product.filters + product.depth * kPanel;
  for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
    for (int group = 0; group < groups; ++group, ahead += pace * product.depth) {
      const int64_t first = part_begin(product.tiles, groups, group);
      const int64_t rows = part_begin(product.tiles, groups, group + 1) - first;
      multiply_rows<kRows>(product, first, rows, column, ahead, pace);
    }
  }
}

void multiply_panel_transposed(const Product& product, bool accumulate) {
  for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
    const float* left = result_column(product, column);
    const float* right = result_column(product, column + kLanes);
    for (int64_t first = 0; first < product.depth; first += kBlockRows) {
      const int64_t lane = first % kBlock;
      const float* inputs = product.inputs + (first - lane) * product.capacity + lane;
      float* filters = product.filters + first * kPanel + column;
      for (int64_t i = 0; i < kBlockRows * kPanel; i += kBlock) __builtin_prefetch(filters + i, 1);
      Sums<kBlockRows> sums;
      for (int64_t i = 0; i < product.tiles * kBlock; i += kBlock) {
        sums.add(inputs + i, 1, load(left + i), load(right + i));
      }
#pragma GCC unroll 16
      for (int row = 0; row < kBlockRows; ++row, filters += kPanel) {
        store(accumulate ? hn::Add(sums.left[row], load(filters)) : sums.left[row], filters);
        store(accumulate ? hn::Add(sums.right[row], load(filters + kLanes)) : sums.right[row],
              filters + kLanes);
      }
    }
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels::winograd {

void multiply(const Product& product) { WHERRY_SIMD(multiply_panel)(product); }

void multiply_transposed(const Product& product, bool accumulate) {
  WHERRY_SIMD(multiply_panel_transposed)(product, accumulate);
}

}  // namespace wherry::kernels::winograd
#endif
