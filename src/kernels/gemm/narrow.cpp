// Products with a few rows or a few columns, such as the gradients of LoRA's factors. Packing the
// long factor would take longer than multiplying it, so it is read once, where it lies.
#include <algorithm>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/routes.h"
#include "kernels/support/claim.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/narrow.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// Ranks are multiples of eight, and the sums of a tile fill half of the registers.
constexpr int kRows = HWY_TARGET == HWY_AVX3 ? 8 : 4;
constexpr int kWidth = 2;
constexpr int64_t kTileColumns = kWidth * kLanes;
constexpr int64_t kSteps = 32;  // Rows of b that are multiplied while the next are fetched.
constexpr int64_t kSumsStep = kNarrowColumns + 16;

// `a` has a row for each step. The lines that lie `ahead` of b's are fetched meanwhile.
template <bool kWhole, bool kFetches, class T>
HWY_NOINLINE void add_tile(const float* a, int64_t a_step, const T* b, int64_t b_step,
                           int64_t steps, int64_t columns, float* to) {
  Floats sums[kRows][kWidth];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kWidth; ++i) {
    sums[i / kWidth][i % kWidth] = load(to + i / kWidth * kSumsStep + i % kWidth * kLanes);
  }
  for (; steps > 0; --steps, a += a_step, b += b_step) {
    Floats right[kWidth];
#pragma GCC unroll 2
    for (int v = 0; v < kWidth; ++v) {
      const T* values = b + v * kLanes;
      right[v] = kWhole ? load(values) : load(values, std::max<int64_t>(columns - v * kLanes, 0));
      if (kFetches && v * kLanes * sizeof(T) % 64 == 0) {
        __builtin_prefetch(values + kSteps * b_step, 0, 2);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kWidth; ++i) {
      Floats& sum = sums[i / kWidth][i % kWidth];
      sum = hn::MulAdd(splat(a[i / kWidth]), right[i % kWidth], sum);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kWidth; ++i) {
    store(sums[i / kWidth][i % kWidth], to + i / kWidth * kSumsStep + i % kWidth * kLanes);
  }
}

template <class T>
void add_all(const Product& product, float* sums) {
  HWY_ALIGN float a[kSteps * kMostNarrowRows] = {};
  const int64_t rows = round_up(product.rows, kRows);
  const int64_t b_step = product.b.row_step;
  for (int64_t k = 0; k < product.depth; k += kSteps) {
    const int64_t steps = std::min(kSteps, product.depth - k);
    convert(transposed(from(product.a, 0, k)), row_major(a, rows), steps, product.rows);
    const T* b = reinterpret_cast<const T*>(product.b.data) + k * b_step;
    for (int64_t j = 0; j < product.columns; j += kTileColumns) {
      const int64_t columns = product.columns - j;
      for (int64_t i = 0; i < rows; i += kRows) {
        const auto add = columns < kTileColumns ? add_tile<false, false, T>
                         : i == 0               ? add_tile<true, true, T>
                                                : add_tile<true, false, T>;
        add(a + i, rows, b + j, b_step, steps, columns, sums + i * kSumsStep + j);
      }
    }
  }
}

}  // namespace

void multiply_few_rows(const Product& product) {
  HWY_ALIGN float sums[kMostNarrowRows * kSumsStep];
  std::fill_n(sums, round_up(product.rows, kRows) * kSumsStep, 0.F);
  (product.b.dtype == DType::Float32 ? add_all<float> : add_all<BFloat16>)(product, sums);
  finish_streamed(product, row_major(sums, kSumsStep));
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

// The sums are copied out at the end, which only a deep product repays.
bool has_few_rows(const Product& p) {
  return p.rows <= kMostNarrowRows && p.columns >= 2 * p.rows && p.depth >= 4 * p.rows &&
         p.b.column_step == 1 && (p.b.dtype == DType::Float32 || p.b.dtype == DType::BFloat16);
}

}  // namespace

bool suits_narrow(const Product& product) {
  // Under autocast, a float32 factor must be rounded first.
  if (product.thin || (product.a.dtype == DType::BFloat16 && product.b.dtype != DType::BFloat16)) {
    return false;
  }
  return has_few_rows(product) ||
         (!product.bias && !product.b.is_quantized() && has_few_rows(product.transposed()));
}

void narrow_product(const Product& given, int parts) {
  const Product product = has_few_rows(given) ? given : given.transposed();
  const int64_t pieces = round_up(ceil_div(product.columns, kNarrowColumns), parts);
  const int64_t width = round_up(ceil_div(product.columns, pieces), 32);
  claim_items(parts, ceil_div(product.columns, width), [&](int /*part*/, int64_t piece) {
    const int64_t j = piece * width;
    const Product part = product.part(0, product.rows, j, std::min(width, product.columns - j));
    WHERRY_SIMD(multiply_few_rows)(part);
  });
}

}  // namespace wherry::kernels
#endif
