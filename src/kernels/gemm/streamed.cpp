// Products of a few rows, as in generation. They read b once, in memory order, and pack nothing.
#include <algorithm>
#include <array>

#include "kernels/gemm/routes.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/streamed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// What is worked on at once.
constexpr int64_t kMostRows = 4;
constexpr int64_t kColumns = kStreamedColumns;
constexpr int64_t kDepth = 2048;
constexpr int64_t kDepthStep = kDepth + 16;  // Rows of x fall in different sets of the cache.
constexpr int kRuns = 4;                     // Runs of b that are read side by side.

HWY_INLINE Floats widen(const float* from, int64_t count) { return load(from, count); }
HWY_INLINE Floats widen(const BFloat16* from, int64_t count) { return load(from, count); }
HWY_INLINE Floats widen(const Float16* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (count >= kLanes) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  }
#endif
  float wide[kLanes] = {};
  std::copy_n(from, std::min(count, kLanes), wide);
  return load(wide);
}

// sums[i][r] += (row i of x) . (run r of b)
template <int kRows, int kCount, class T>
HWY_INLINE void add_dots(const float* x, const T* b, int64_t step, int64_t depth, float* sums) {
  Floats partial[kRows * kCount];
#pragma GCC unroll 12
  for (Floats& sum : partial) sum = hn::Zero(kFloats);
  const auto add = [&](int64_t k, int64_t count) WHERRY_PACKED {
    Floats right[kCount];
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) right[r] = widen(b + r * step + k, count);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const Floats left = load(x + i * kDepthStep + k, count);
#pragma GCC unroll 4
      for (int r = 0; r < kCount; ++r) {
        partial[i * kCount + r] = hn::MulAdd(left, right[r], partial[i * kCount + r]);
      }
    }
  };
  constexpr int64_t kLine = 64 / sizeof(T);
  int64_t k = 0;
  for (; k + kLine <= depth; k += kLine) {
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) __builtin_prefetch(b + (kRuns + r) * step + k, 0, 2);
#pragma GCC unroll 4
    for (int64_t at = 0; at < kLine; at += kLanes) add(k + at, kLanes);
  }
  for (; k < depth; k += kLanes) add(k, depth - k);
#pragma GCC unroll 12
  for (int at = 0; at < kRows * kCount; ++at) {
    sums[at / kCount * kColumns + at % kCount] += sum_lanes(partial[at]);
  }
}

template <int kRows, class T>
void add_all_dots(const Product& part, const float* x, float* sums) {
  constexpr int kCount = kRows <= 2 ? kRuns : 2;
  const T* b = reinterpret_cast<const T*>(part.b.data);
  const int64_t step = part.b.column_step;
  int64_t run = 0;
  for (; run + kCount <= part.columns; run += kCount) {
    add_dots<kRows, kCount>(x, b + run * step, step, part.depth, sums + run);
  }
  for (; run < part.columns; ++run)
    add_dots<kRows, 1>(x, b + run * step, step, part.depth, sums + run);
}

// sums += the sum of x[r] * (run r of b)
template <int kCount, class T>
void add_multiples(const float* x, const T* b, int64_t step, int64_t columns, float* sums) {
  for (int64_t j = 0; j < columns; j += kLanes) {
    Floats sum = load(sums + j, columns - j);
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) {
      __builtin_prefetch(b + (kCount + r) * step + j, 0, 2);
      sum = hn::MulAdd(splat(x[r]), widen(b + r * step + j, columns - j), sum);
    }
    store(sum, sums + j, columns - j);
  }
}

// x has rows of kDepthStep floats, and sums of kColumns.
template <class T>
void add_chunk(const Product& part, const float* x, float* sums) {
  if (part.b.row_step == 1) {
    constexpr std::array kDots{add_all_dots<1, T>, add_all_dots<2, T>, add_all_dots<3, T>,
                               add_all_dots<4, T>};
    return kDots[part.rows - 1](part, x, sums);
  }
  const T* b = reinterpret_cast<const T*>(part.b.data);
  const int64_t step = part.b.row_step;
  for (int64_t run = 0; run < part.depth;) {
    const bool several = run + kRuns <= part.depth;
    for (int64_t i = 0; i < part.rows; ++i) {
      (several ? add_multiples<kRuns, T> : add_multiples<1, T>)(x + i * kDepthStep + run,
                                                                b + run * step, step, part.columns,
                                                                sums + i * kColumns);
    }
    run += several ? kRuns : 1;
  }
}

// The same for a quantized b, which is unpacked a run at a time.
void add_unpacked_chunk(const Product& part, const float* x, float* sums) {
  HWY_ALIGN float values[kDepth];
  const bool dots = part.b.row_step == 1;
  Product one = part;
  (dots ? one.columns : one.depth) = 1;
  one.b = dots ? transposed(row_major(values, 0)) : row_major(values, 0);
  const Factor runs = dots ? transposed(part.b) : part.b;
  for (int64_t run = 0; run < (dots ? part.columns : part.depth); ++run) {
    read_row(from(runs, run, 0), dots ? part.depth : part.columns, values);
    add_chunk<float>(one, dots ? x : x + run, dots ? sums + run : sums);
  }
}

// For at most kMostRows and kColumns.
void stream_part(const Product& product) {
  HWY_ALIGN float x[kMostRows * kDepthStep];
  HWY_ALIGN float sums[kMostRows * kColumns];
  const int64_t rows = product.rows;
  for (int64_t i = 0; i < rows; ++i) std::fill_n(sums + i * kColumns, product.columns, 0.F);
  for (int64_t k = 0; k < product.depth; k += kDepth) {
    const Product part = product.slab(k, std::min(kDepth, product.depth - k));
    convert(part.a, row_major(x, kDepthStep), rows, part.depth);
    if (part.b.dtype == DType::Float32) add_chunk<float>(part, x, sums);
    if (part.b.dtype == DType::BFloat16) add_chunk<BFloat16>(part, x, sums);
    if (part.b.dtype == DType::Float16) add_chunk<Float16>(part, x, sums);
    if (part.b.is_quantized()) add_unpacked_chunk(part, x, sums);
  }
  finish_streamed(product, row_major(sums, kColumns));
}

}  // namespace

void stream(const Product& product) {
  // Rows after the first few find their columns in the second-level cache.
  const int64_t cached =
      (128 << 10) / std::max<int64_t>(product.depth * itemsize(product.b.dtype), 1);
  const int64_t width = product.rows <= kMostRows ? kColumns
                                                  : std::clamp(cached / kGroupValues * kGroupValues,
                                                               kGroupValues, kColumns);
  for (int64_t j = 0; j < product.columns; j += width) {
    for (int64_t i = 0; i < product.rows; i += kMostRows) {
      stream_part(product.part(i, std::min(kMostRows, product.rows - i), j,
                               std::min(width, product.columns - j)));
    }
  }
}

void add_and_store(const Product& product, const Plane& sums) {
  HWY_ALIGN float term[kColumns];
  for (int64_t i = 0; i < product.rows; ++i) {
    auto* row = reinterpret_cast<float*>(from(sums, i, 0).data);
    for (const std::optional<Plane>& plane : {product.addend, product.bias}) {
      if (!plane) continue;
      read_row(from(*plane, i, 0), product.columns, term);
      const float one = 1;
      add_multiples<1>(&one, term, 0, product.columns, row);
    }
  }
  convert(sums, product.out, product.rows, product.columns);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

bool suits_streaming(const Product& product) {
  // Packing columns that are runs means transposing them, which takes more rows to repay.
  if (product.b.row_step == 1) return product.rows <= (product.depth >= 256 ? 16 : 3);
  return product.b.column_step == 1 && product.rows <= 3;
}

void streamed_product(const Product& product) { WHERRY_SIMD(stream)(product); }

void finish_streamed(const Product& product, const Plane& sums) {
  WHERRY_SIMD(add_and_store)(product, sums);
}

}  // namespace wherry::kernels
#endif
