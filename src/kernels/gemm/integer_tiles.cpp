// The register tiles of a product in 16-bit integers.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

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

using Ints = hn::Vec<IntTag>;

constexpr bool kIsX86 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
constexpr int kUnrolled = 4;
// The zeros that fill up a block are multiplied only as far as values are paired with them.
constexpr int64_t kDepthUnit = 2 * std::max<int64_t>(kLanes, kUnrolled);

template <bool kVnni, int kRows, int kWidth>
class Sums {
 public:
  HWY_INLINE Sums() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kWidth; ++i)
      sums_[i / kWidth][i % kWidth] = PairSums<IntTag>::zero();
  }

  HWY_INLINE void add_step(const float* a, int64_t row_step, const float* b) {
    Ints right[kWidth];
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) right[v] = hn::BitCast(kInts, load(b + v * kLanes));
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      int32_t cell = 0;
      std::memcpy(&cell, a + row * row_step, sizeof(cell));
      const Ints left = hn::Set(kInts, cell);
#pragma GCC unroll 2
      for (int v = 0; v + 1 < kWidth; v += 2) add_two(left, right + v, sums_[row] + v);
      if constexpr (kWidth == 1) sums_[row][0].add(left, right[0]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) hold(right[v]);
  }

  // `a` and `b` are at the blocks' scales.
  HWY_INLINE void add_scaled(const float* a, int64_t row_step, const float* b,
                             float* totals) const {
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Floats left = splat(a[row * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v, totals += kLanes) {
        // One scale at a time: their product may be too small for float32 where the result is not.
        const Floats sum =
            hn::Mul(hn::ConvertTo(kFloats, sums_[row][v].total()), load(b + v * kLanes));
        store(hn::MulAdd(sum, left, load(totals)), totals);
      }
    }
  }

 private:
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Left to itself, GCC reorders the sums and spills them. Highway 1.0 also has no AVX-VNNI.
  static HWY_INLINE void hold(Ints factor) { asm volatile("" : : "v"(factor.raw)); }
  static HWY_INLINE void add_two(Ints a, const Ints* b, PairSums<IntTag>* sums) {
    auto& first = sums[0].first.raw;
    auto& second = sums[1].first.raw;
    if constexpr (!kVnni) {
      // With both products ahead of both sums, fewer sums take the multipliers' ports.
      Ints spare;
      asm volatile(
          "vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
          : "+v"(first), "+v"(second), "=&v"(spare.raw), "+v"(a.raw)
          : "v"(b[0].raw), "v"(b[1].raw));
    } else if constexpr (HWY_TARGET == HWY_AVX3) {
      asm volatile("vpdpwssd %3, %2, %0\n\tvpdpwssd %4, %2, %1"
                   : "+&v"(first), "+v"(second)
                   : "v"(a.raw), "v"(b[0].raw), "v"(b[1].raw));
    } else {
      asm volatile("%{vex%} vpdpwssd %3, %2, %0\n\t%{vex%} vpdpwssd %4, %2, %1"
                   : "+&x"(first), "+x"(second)
                   : "x"(a.raw), "x"(b[0].raw), "x"(b[1].raw));
    }
  }
#else
  static HWY_INLINE void hold(Ints /*factor*/) {}
  static HWY_INLINE void add_two(Ints a, const Ints* b, PairSums<IntTag>* sums) {
    sums[0].add(a, b[0]);
    sums[1].add(a, b[1]);
  }
#endif

  PairSums<IntTag> sums_[kRows][kWidth];
};

// Adds one term's blocks to `totals`. The cells that lie `ahead` of a's are fetched meanwhile.
template <bool kVnni, int kRows, int kWidth>
HWY_NOINLINE void add_term(const float* a, int64_t row_step, const float* b, int64_t depth,
                           int64_t ahead, float* totals) {
  for (; depth > 0; depth -= kIntegerBlock) {
    Sums<kVnni, kRows, kWidth> sums;
    const float* a_scales = a++;
    const float* b_scales = std::exchange(b, b + kPanel);
    const float* const end = a + std::min(kIntegerBlock, round_up(depth, kDepthUnit)) / 2;
    do {
      __builtin_prefetch(a + ahead, 0, 2);
#pragma GCC unroll 4
      for (int step = 0; step < kUnrolled; ++step)
        sums.add_step(a + step, row_step, b + step * kPanel);
      a += kUnrolled;
      b += kUnrolled * kPanel;
    } while (a != end);
    sums.add_scaled(a_scales, row_step, b_scales, totals);
  }
}

template <bool kVnni, int kRows, int kWidth>
void multiply_tile(const IntegerStrip& strip, int64_t i, int64_t j) {
  const int64_t columns = std::min(kWidth * kLanes, strip.columns - j);
  float* out = strip.out + i * strip.out_step + j;
  const float* start = strip.start == nullptr ? nullptr : strip.start + i * strip.start_step + j;
  HWY_ALIGN float totals[kRows][kWidth * kLanes];
  for (int64_t at = 0; at < kWidth * kLanes; at += kLanes) {
    const Floats bias = strip.bias == nullptr ? splat(0) : load(strip.bias + j + at);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) store(bias, totals[row] + at);
  }
  // The results are wanted only at the end, which gives them time to arrive.
  for (int64_t at = columns - 1; at >= 0; at -= 16) {
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      __builtin_prefetch(out + row * strip.out_step + at, 1, 2);
      if (start != nullptr && start != out)
        __builtin_prefetch(start + row * strip.start_step + at, 0, 2);
    }
  }
  for (const auto& [depth, a, a_step, panels] : strip.terms) {
    if (depth == 0) continue;
    // Each tile fetches another row of the next strip.
    const int64_t ahead = (kStripRows + j / kPanel % kStripRows) * a_step;
    const float* b = panels + j / kPanel * integer_cells(depth) * kPanel + j % kPanel;
    add_term<kVnni, kRows, kWidth>(a + i * a_step, a_step, b, depth, ahead, totals[0]);
  }
  for (int64_t at = 0; at < columns; at += kLanes) {
    for (int row = 0; row < kRows; ++row) {
      Floats total = load(totals[row] + at);
      if (start != nullptr)
        total = hn::Add(total, load(start + row * strip.start_step + at, columns - at));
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
