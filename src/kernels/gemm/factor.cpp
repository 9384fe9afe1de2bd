// Reads factors as floats.
#include "kernels/gemm/factor.h"

#include <algorithm>

#include "kernels/support/parallel.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/factor.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/block_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

template <class Format>
struct Unpack {
  static HWY_INLINE void group(const uint8_t* block, const typename Format::Scales& scales,
                               int index, float* to) {
#pragma GCC unroll 4
    for (int i = 0; i < kGroupValues; i += kLanes) {
      const Floats codes = hn::ConvertTo(kFloats, Format::codes(kInts, block, index, i));
      const Floats scale = splat(scales.scale[(index * kGroupValues + i) / Format::kScaledValues]);
      store(Format::kHasOffsets ? hn::MulAdd(codes, scale, splat(scales.offset[index]))
                                : hn::Mul(codes, scale),
            to + i);
    }
  }

  static void run(const Factor& x, int64_t rows, int64_t columns, float* to, int64_t row_step) {
    // Rows are far apart if they are short, which defeats the hardware's prefetcher.
    const int64_t ahead = (columns < 256 ? 12 : 6) * x.row_step / Format::kValues * Format::kBytes;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = x.first + row * x.row_step;
      const auto* block =
          reinterpret_cast<const uint8_t*>(x.data) + first / Format::kValues * Format::kBytes;
      int index = first % Format::kValues / kGroupValues;
      float* target = to + row * row_step;
      for (int64_t j = 0; j < columns; block += Format::kBytes, index = 0) {
        for (int64_t at = 0; at < Format::kBytes + 32; at += 64) {
          __builtin_prefetch(block + ahead + at, 0, 2);
        }
        typename Format::Scales scales{};
        Format::read_scales(block, scales.scale, scales.offset);
        for (; index < Format::kGroups && j < columns; ++index, j += kGroupValues) {
          group(block, scales, index, target + j);
        }
      }
    }
  }
};

}  // namespace

void unpack_blocks(const Factor& x, int64_t rows, int64_t columns, float* to, int64_t row_step) {
  for_format<Unpack>(x.blocks)(x, rows, columns, to, row_step);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void unpack_rows(const Factor& x, int64_t rows, int64_t columns, float* to, int64_t row_step) {
  WHERRY_SIMD(unpack_blocks)(x, rows, columns, to, row_step);
}

Runs runs_of(Factor x, int64_t rows, int64_t columns) {
  if (x.column_step != 1) {
    x = transposed(x);
    std::swap(rows, columns);
  }
  if (!x.is_quantized()) {
    return {x.data, x.row_step * itemsize(x.dtype), columns * itemsize(x.dtype), rows};
  }
  const rules::BlockFormat& block = rules::block_format(static_cast<int64_t>(x.blocks));
  return {x.data + x.first / block.values * block.bytes, x.row_step / block.values * block.bytes,
          ceil_div(x.first % block.values + columns, block.values) * block.bytes, rows};
}

void read_row(const Factor& x, int64_t count, void* to, DType dtype) {
  if (!x.is_quantized()) return convert(x.data, x.dtype, x.column_step, to, dtype, 1, count);
  if (dtype == DType::Float32) return unpack_rows(x, 1, count, static_cast<float*>(to), 0);
  constexpr int64_t kChunk = 256;
  float values[kChunk];
  for (int64_t j = 0; j < count; j += kChunk) {
    const int64_t part = std::min(kChunk, count - j);
    unpack_rows(from(x, 0, j), 1, part, values, 0);
    convert(values, DType::Float32, static_cast<std::byte*>(to) + j * itemsize(dtype), dtype, part);
  }
}

}  // namespace wherry::kernels
#endif
