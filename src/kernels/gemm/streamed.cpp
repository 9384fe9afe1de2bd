// Products of a few rows, as in generation. They read b once, in memory order, and pack nothing.
#include <algorithm>

#include "kernels/gemm/routes.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/streamed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 2048;  // The columns, and the depth, that are worked on at once.
constexpr int kRuns = 4;          // Runs of b that are read side by side.
constexpr int64_t kMostRows = 3;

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

// sums[r] += x . (run r of b)
template <int kCount, class T>
void add_dots(const float* x, const T* b, int64_t step, int64_t depth, float* sums) {
  Floats partial[kCount];
  std::fill_n(partial, kCount, splat(0));
  const auto add = [&](int64_t k, int64_t count) HWY_ATTR {
    const Floats left = load(x + k, count);
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) {
      partial[r] = hn::MulAdd(left, widen(b + r * step + k, count), partial[r]);
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
#pragma GCC unroll 4
    for (int r = 0; r < kCount; ++r) __builtin_prefetch(b + (kCount + r) * step + k, 0, 2);
    add(k, kLanes);
  }
  if (k < depth) add(k, depth - k);
#pragma GCC unroll 4
  for (int r = 0; r < kCount; ++r) sums[r] += sum_lanes(partial[r]);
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

// x and sums have kChunk floats a row.
template <class T>
void add_chunk(const Product& part, const float* x, float* sums) {
  const T* b = reinterpret_cast<const T*>(part.b.data);
  const bool dots = part.b.row_step == 1;
  const int64_t step = dots ? part.b.column_step : part.b.row_step;
  const int64_t runs = dots ? part.columns : part.depth;
  for (int64_t run = 0; run < runs;) {
    const bool several = run + kRuns <= runs;
    for (int64_t i = 0; i < part.rows; ++i) {
      if (dots) {
        (several ? add_dots<kRuns, T> : add_dots<1, T>)(x + i * kChunk, b + run * step, step,
                                                        part.depth, sums + i * kChunk + run);
      } else {
        (several ? add_multiples<kRuns, T> : add_multiples<1, T>)(x + i * kChunk + run,
                                                                  b + run * step, step,
                                                                  part.columns, sums + i * kChunk);
      }
    }
    run += several ? kRuns : 1;
  }
}

// For at most kChunk columns.
void stream_columns(const Product& product) {
  HWY_ALIGN float x[kMostRows * kChunk];
  HWY_ALIGN float sums[kMostRows * kChunk];
  const int64_t rows = product.rows;
  const int64_t columns = product.columns;
  for (int64_t i = 0; i < rows; ++i) std::fill_n(sums + i * kChunk, columns, 0.F);
  for (int64_t k = 0; k < product.depth; k += kChunk) {
    Product part = product;
    part.depth = std::min(kChunk, product.depth - k);
    part.b = from(product.b, k, 0);
    convert(from(product.a, 0, k), row_major(x, kChunk), rows, part.depth);
    if (part.b.dtype == DType::Float32) add_chunk<float>(part, x, sums);
    if (part.b.dtype == DType::BFloat16) add_chunk<BFloat16>(part, x, sums);
    if (part.b.dtype == DType::Float16) add_chunk<Float16>(part, x, sums);
  }
  for (const std::optional<Plane>& term : {product.addend, product.bias}) {
    if (!term) continue;
    convert(*term, row_major(x, kChunk), rows, columns);
    const float one = 1;
    for (int64_t i = 0; i < rows; ++i) {
      add_multiples<1>(&one, x + i * kChunk, 0, columns, sums + i * kChunk);
    }
  }
  convert(row_major(sums, kChunk), product.out, rows, columns);
}

}  // namespace

bool can_stream(const Product& product) {
  return product.rows <= kMostRows && (product.b.row_step == 1 || product.b.column_step == 1);
}

void stream(const Product& product) {
  for (int64_t j = 0; j < product.columns; j += kChunk) {
    stream_columns(product.part(0, product.rows, j, std::min(kChunk, product.columns - j)));
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

bool suits_streaming(const Product& product) { return WHERRY_SIMD(can_stream)(product); }

void streamed_product(const Product& product) { WHERRY_SIMD(stream)(product); }

}  // namespace wherry::kernels
#endif
