// The register tiles of a product in 16-bit integers.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/choice.h"
#include "kernels/gemm/integer.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/integer_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr bool kIsX86 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
constexpr int kUnrolled = 4;
// Pairs of the next strip's rows that a tile fetches. A group of columns has tiles enough for all.
constexpr int kFetchedPairs = kPanel == kWidestPanel ? kStripRows / 2 : 1;

// A tile of float32. A step of zero repeats one row.
struct Rows {
  const float* data;
  int64_t step;
};

// A Sum holds, for each cell, a sum of products of pairs.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// Highway 1.0 has no VNNI, and GCC spills the sums unless the order of the instructions is fixed,
// factors are held to the end of their step, and cells are typed as floats.
using Sum = Floats;

HWY_INLINE Sum zero_sum() { return splat(0); }
HWY_INLINE Floats total_of(Sum sum) { return hn::ConvertTo(kFloats, hn::BitCast(kInts, sum)); }
HWY_INLINE void hold(Floats factor) { asm volatile("" : : "v"(factor.raw)); }

template <bool kVnni, int kWidth>
HWY_INLINE void add_products(Floats a, const Floats* b, Sum* sums) {
#pragma GCC unroll 4
  for (int v = 0; v < kWidth; ++v) {
    Floats first, second;
    if constexpr (kVnni && HWY_TARGET == HWY_AVX3) {
      asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums[v].raw) : "v"(a.raw), "v"(b[v].raw));
    } else if constexpr (kVnni) {
      asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums[v].raw) : "x"(a.raw), "x"(b[v].raw));
    } else if constexpr (kWidth == 1) {
      asm volatile("vpmaddwd %2, %1, %0" : "=v"(first.raw) : "v"(a.raw), "v"(b[v].raw));
      asm volatile("vpaddd %1, %0, %0" : "+v"(sums[v].raw) : "v"(first.raw));
    } else if (v % 2 == 0) {
      // With both products ahead of both sums, fewer sums take the multipliers' ports.
      asm volatile("vpmaddwd %2, %1, %0" : "=v"(first.raw) : "v"(a.raw), "v"(b[v].raw));
      asm volatile("vpmaddwd %2, %1, %0" : "=v"(second.raw) : "v"(a.raw), "v"(b[v + 1].raw));
      asm volatile("vpaddd %1, %0, %0" : "+v"(sums[v].raw) : "v"(first.raw));
      asm volatile("vpaddd %1, %0, %0" : "+v"(sums[v + 1].raw) : "v"(second.raw));
    }
  }
  if constexpr (kVnni) hold(a);
}
#else
struct Sum {
  hn::Vec<IntTag> first;
  hn::Vec<IntTag> second;
};

HWY_INLINE Sum zero_sum() { return {hn::Zero(kInts), hn::Zero(kInts)}; }
HWY_INLINE Floats total_of(const Sum& sum) {
  return hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(sum.first, sum.second));
}
HWY_INLINE void hold(Floats /*factor*/) {}

template <bool kVnni, int kWidth>
HWY_INLINE void add_products(Floats a, const Floats* b, Sum* sums) {
#pragma GCC unroll 4
  for (int v = 0; v < kWidth; ++v) {
    auto& [first, second] = sums[v];
#if HWY_TARGET == HWY_SCALAR
    const int32_t left = hn::BitCast(kInts, a).raw;
    const int32_t right = hn::BitCast(kInts, b[v]).raw;
    first.raw +=
        static_cast<int16_t>(left) * static_cast<int16_t>(right) + (left >> 16) * (right >> 16);
#else
    const hn::Repartition<int16_t, IntTag> halves;
    first = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(halves, a), hn::BitCast(halves, b[v]),
                                          first, second);
#endif
  }
}
#endif

template <bool kVnni, int kRows, int kWidth>
class Sums {
 public:
  HWY_INLINE Sums() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kWidth; ++i) sums_[i / kWidth][i % kWidth] = zero_sum();
  }

  HWY_INLINE void add_step(const std::byte* a, int64_t row_bytes, const float* b) {
    Floats right[kWidth];
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) right[v] = load(b + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      float cell = 0;
      std::memcpy(&cell, a + row * row_bytes, sizeof(cell));
      add_products<kVnni, kWidth>(splat(cell), right, sums_[row]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) hold(right[v]);
  }

  // to = the scaled sums + first + second. `a` and `b` are at the blocks' scales.
  HWY_INLINE void add_scaled(const float* a, int64_t row_step, const float* b, Rows first,
                             Rows second, float* to, int64_t to_step) const {
    Floats right[kWidth];
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) right[v] = load(b + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Floats left = splat(a[row * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v) {
        // One scale at a time: their product may be too small for float32 where the result is not.
        const Floats sum = hn::Mul(total_of(sums_[row][v]), right[v]);
        Floats total = hn::MulAdd(sum, left, load(first.data + v * kLanes));
        total = hn::Add(total, load(second.data + v * kLanes));
        store(total, to + v * kLanes);
      }
      first.data += first.step;
      second.data += second.step;
      to += to_step;
    }
  }

 private:
  Sum sums_[kRows][kWidth];
};

// One block of a tile: to = its product + totals + start.
struct Block {
  const float* a;
  int64_t a_step;
  const float* b;
  int64_t cells;  // After the scale's.
  int64_t ahead;  // Rows that lie so many cells ahead of a are fetched meanwhile.
  Rows totals;
  Rows start;
  float* to;
  int64_t to_step;
};

template <bool kVnni, int kRows, int kWidth>
HWY_NOINLINE void add_block(const Block& block) {
  Sums<kVnni, kRows, kWidth> sums;
  const int64_t row_step = block.a_step;
  const int64_t row_bytes = row_step * kCellBytes;
  int64_t ahead = block.ahead * kCellBytes;
  const int64_t other_row = ahead ^ (ahead + row_bytes);
  const auto* a = reinterpret_cast<const std::byte*>(block.a + 1);
  const float* b = block.b + kPanel;
  const std::byte* const end = a + block.cells * kCellBytes;
  do {
#pragma GCC unroll 3
    for (int i = 0; i < kFetchedPairs; ++i) __builtin_prefetch(a + ahead + 2 * i * row_bytes, 0, 2);
    ahead ^= other_row;
#pragma GCC unroll 4
    for (int step = 0; step < kUnrolled; ++step) {
      sums.add_step(a + step * kCellBytes, row_bytes, b + step * kPanel);
    }
    a += kUnrolled * kCellBytes;
    b += kUnrolled * kPanel;
  } while (a != end);
  sums.add_scaled(block.a, row_step, block.b, block.totals, block.start, block.to, block.to_step);
}

template <bool kVnni, int kRows, int kWidth>
void multiply_tile(const IntegerStrip& strip, int64_t i, int64_t j) {
  constexpr int64_t kColumns = kWidth * kLanes;
  HWY_ALIGN static constexpr float kZeros[kColumns] = {};
  HWY_ALIGN float totals[kRows][kColumns];
  const int64_t columns = std::min(kColumns, strip.columns - j);
  float* out = strip.out + i * strip.out_step + j;
  const Rows start{strip.start == nullptr ? nullptr : strip.start + i * strip.start_step + j,
                   strip.start_step};
  // The results are wanted only at the end, which gives them time to arrive.
  for (int64_t at = columns - 1; at >= 0; at -= 16) {
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      __builtin_prefetch(out + row * strip.out_step + at, 1, 2);
      if (start.data != nullptr && start.data != out) {
        __builtin_prefetch(start.data + row * start.step + at, 0, 2);
      }
    }
  }
  Block block{.totals = {strip.bias == nullptr ? kZeros : strip.bias + j, 0},
              .start = {kZeros, 0},
              .to = totals[0],
              .to_step = kColumns};
  int64_t left = strip.terms[0].depth + strip.terms[1].depth;
  for (const auto& [depth, a, a_step, panels] : strip.terms) {
    for (int64_t k = 0; k < depth; k += kIntegerBlock) {
      const int64_t count = std::min(kIntegerBlock, depth - k);
      const int64_t first = k / kIntegerBlock * integer_cells(kIntegerBlock);
      block.a = a + i * a_step + first;
      block.a_step = a_step;
      block.b = panels + (j / kPanel * integer_cells(depth) + first) * kPanel + j % kPanel;
      block.cells = round_up(count, 2 * kUnrolled) / 2;
      block.ahead = (kStripRows + j / kPanel * 2 * kFetchedPairs % kStripRows) * a_step;
      left -= count;
      if (left == 0 && columns == kColumns) {
        if (start.data != nullptr) block.start = start;
        block.to = out;
        block.to_step = strip.out_step;
      }
      add_block<kVnni, kRows, kWidth>(block);
      block.totals = {totals[0], kColumns};
    }
  }
  if (columns == kColumns) return;
  // Blocks store whole vectors, and this tile's last is short.
  for (int row = 0; row < kRows; ++row) {
    for (int64_t at = 0; at < columns; at += kLanes) {
      Floats total = load(totals[row] + at);
      if (start.data != nullptr) {
        total = hn::Add(total, load(start.data + row * start.step + at, columns - at));
      }
      store(total, out + row * strip.out_step + at, columns - at);
    }
  }
}

template <bool kVnni, int kRows>
void multiply_rows(const IntegerStrip& strip, int64_t i) {
  int64_t j = 0;
  for (; j + kPanel - kLanes < strip.columns; j += kPanel) {
    multiply_tile<kVnni, kRows, kPanelVectors>(strip, i, j);
  }
  for (; j < strip.columns; j += kLanes) multiply_tile<kVnni, kRows, 1>(strip, i, j);
}

template <bool kVnni>
void multiply_strip(const IntegerStrip& strip) {
  if (strip.rows == kStripRows) return multiply_rows<kVnni, kStripRows>(strip, 0);
  for (int64_t i = 0; i < strip.rows; ++i) multiply_rows<kVnni, 1>(strip, i);
}

bool has_finite_scales(const IntegerStrip& strip) {
  bool finite = true;
  for (const IntegerTerm& term : strip.terms) {
    for (int64_t k = 0; k < term.depth; k += kIntegerBlock) {
      const float* scales = term.a + integer_cells(k);
      for (int64_t i = 0; i < strip.rows; ++i) finite &= !std::isnan(scales[i * term.a_step]);
    }
  }
  return finite;
}

}  // namespace

bool multiply_integer_strip(const IntegerStrip& strip) {
  if (!has_finite_scales(strip)) return false;
  (has_vnni() ? multiply_strip<kIsX86> : multiply_strip<false>)(strip);
  return true;
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

bool multiply_integers(const IntegerStrip& strip) {
  return WHERRY_SIMD(multiply_integer_strip)(strip);
}

}  // namespace wherry::kernels
#endif
