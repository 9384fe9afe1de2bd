// Products of a few rows by a quantized weight, as in generation. The codes are multiplied as they
// are read, and each group's sum is scaled once. Unless the precision is the highest, the rows are
// first rounded to int16, which halves the instructions.
#include <algorithm>
#include <bit>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/routes.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/block_dots.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/block_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostRows = 4;
constexpr int64_t kSpan = 256;
constexpr int64_t kAheadBytes = 6144;

// Some values of a row of a, as the arithmetic reads them.
template <class T>
struct alignas(64) Span {
  T values[kSpan];
  float group_sums[kSpan / kGroupValues];  // Which a weight's offsets multiply.
  float scale;
};

// Each arithmetic sums products of codes and values, into lanes that keep their order.
struct InFloats {
  using Value = float;
  using Tag = IntTag;

  static HWY_INLINE float scale_for(float /*greatest*/) { return 1; }
  static HWY_INLINE void write(Floats x, float* to) { store(x, to); }
  static HWY_INLINE Floats weights(hn::Vec<Tag> codes) { return hn::ConvertTo(kFloats, codes); }

  template <int kCount>
  static HWY_INLINE Floats dot(const Floats* weights, const float* x) {
    Floats sum = hn::Mul(weights[0], load(x));
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) sum = hn::MulAdd(weights[i], load(x + i * kLanes), sum);
    return sum;
  }
};

struct InIntegers {
  using Value = int16_t;
  using Tag = hn::ScalableTag<int16_t>;

  static HWY_INLINE float scale_for(float greatest) {
    return std::max(greatest / 32767, std::numeric_limits<float>::min());
  }
  static HWY_INLINE void write(Floats x, int16_t* to) {
    const hn::Rebind<int16_t, FloatTag> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(x)), narrow, to);
  }
  static HWY_INLINE hn::Vec<Tag> weights(hn::Vec<Tag> codes) { return codes; }

  template <int kCount>
  static HWY_INLINE Floats dot(const hn::Vec<Tag>* weights, const int16_t* x) {
    auto first = hn::Zero(kInts);
    auto second = first;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i, x += hn::MaxLanes(Tag())) {
      first = hn::ReorderWidenMulAccumulate(kInts, weights[i], hn::LoadU(Tag(), x), first, second);
    }
    return hn::ConvertTo(kFloats, hn::Add(first, second));
  }
};

template <class Arithmetic>
using SpanOf = Span<typename Arithmetic::Value>;

template <class Arithmetic>
bool prepare_rows(const Product& product, std::byte* memory) {
  auto* span = reinterpret_cast<SpanOf<Arithmetic>*>(memory);
  HWY_ALIGN float values[kSpan];
  for (int64_t i = 0; i < product.rows; ++i) {
    for (int64_t k = 0; k < product.depth; k += kSpan, ++span) {
      const int64_t count = std::min(kSpan, product.depth - k);
      read_row(from(product.a, i, k), count, values);
      // As integers, magnitudes keep their order, and NaN is the greatest.
      auto bits = hn::Zero(kInts);
      for (int64_t at = 0; at < count; at += kLanes) {
        bits = hn::Max(bits, hn::BitCast(kInts, hn::Abs(load(values + at))));
      }
      const auto greatest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, bits)));
      if (!(greatest < 0x1p64F)) return false;
      span->scale = Arithmetic::scale_for(greatest);
      const Floats inverse = splat(1 / span->scale);
      for (int64_t first = 0; first < count; first += kGroupValues) {
        Floats sum = splat(0);
        for (int64_t at = first; at < first + kGroupValues; at += kLanes) {
          sum = hn::Add(sum, load(values + at));
          Arithmetic::write(hn::Mul(load(values + at), inverse), span->values + at);
        }
        span->group_sums[first / kGroupValues] = sum_lanes(sum);
      }
    }
  }
  return true;
}

// The products of kRows rows of a with one column of b.
template <class Format, class Arithmetic, int kRows>
class Dots {
 public:
  // sums[i][j] = (row i of x) . (column j of b)
  static void run(const Product& part, const SpanOf<Arithmetic>* x, float* sums) {
    const int64_t x_step = ceil_div(part.depth, kSpan);
    const Runs columns = runs_of(part.b, part.depth, part.columns);
    for (int64_t j = 0; j < part.columns; ++j) {
      const auto* blocks = reinterpret_cast<const uint8_t*>(columns.data + j * columns.step);
      Dots dots;
      for (int64_t span = 0; span < x_step; ++span, blocks += kSpanBytes) {
        dots.add_span(blocks, std::min(kSpan, part.depth - span * kSpan), x + span, x_step);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) sums[i * kStreamedColumns + j] = dots.total(i);
    }
  }

 private:
  using Tag = typename Arithmetic::Tag;
  using OffsetTag = hn::CappedTag<float, Format::kGroups>;
  static constexpr int64_t kSpanBytes = kSpan / Format::kValues * Format::kBytes;
  static constexpr int kCodes = hn::MaxLanes(Tag());
  // So many values are summed before they are scaled.
  static constexpr int kRun = std::max(kCodes, Format::kScaledValues);

  HWY_INLINE Dots() {
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      totals_[i] = splat(0);
      offsets_[i] = hn::Zero(OffsetTag());
    }
  }

  HWY_INLINE float total(int row) const {
    if constexpr (!Format::kHasOffsets) return sum_lanes(totals_[row]);
    return sum_lanes(totals_[row]) + hn::GetLane(hn::SumOfLanes(OffsetTag(), offsets_[row]));
  }

  HWY_INLINE void add_span(const uint8_t* block, int64_t count, const SpanOf<Arithmetic>* x,
                           int64_t x_step) {
#pragma GCC unroll 5
    for (int64_t at = 0; at < kSpanBytes; at += 64) __builtin_prefetch(block + kAheadBytes + at);
    Floats sums[kRows];
#pragma GCC unroll 4
    for (Floats& sum : sums) sum = splat(0);
#pragma GCC unroll 2
    for (int64_t first = 0; first < count; first += Format::kValues, block += Format::kBytes) {
      add_block(block, x, x_step, first, sums);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      totals_[i] = hn::MulAdd(sums[i], splat(x[i * x_step].scale), totals_[i]);
    }
  }

  static HWY_INLINE Floats scales_of_run(const float* scales) {
    if constexpr (kRun == Format::kScaledValues) return splat(scales[0]);
    return hn::IfThenElse(hn::FirstN(kFloats, kLanes / 2), splat(scales[0]), splat(scales[1]));
  }

  HWY_INLINE void add_block(const uint8_t* block, const SpanOf<Arithmetic>* x, int64_t x_step,
                            int64_t first, Floats* sums) {
    typename Format::Scales scales{};
    Format::read_scales(block, scales.scale, scales.offset);
    // Scales are broadcast from memory: from a register, each would take two shuffles.
    if constexpr (Format::kGroups > 1) asm("" : "+m"(scales));
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 16
#endif
    for (int at = 0; at < Format::kValues; at += kRun) {
      decltype(Arithmetic::weights(hn::Zero(Tag()))) weights[kRun / kCodes];
#pragma GCC unroll 8
      for (int v = 0; v < kRun / kCodes; ++v) {
        weights[v] = Arithmetic::weights(
            Format::codes(Tag(), block, at / kGroupValues, at % kGroupValues + v * kCodes));
      }
      const Floats scale = scales_of_run(scales.scale + at / Format::kScaledValues);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const auto* values = x[i * x_step].values + first + at;
        sums[i] =
            hn::MulAdd(Arithmetic::template dot<kRun / kCodes>(weights, values), scale, sums[i]);
      }
    }
    for (int at = 0; Format::kHasOffsets && at < Format::kGroups; at += hn::MaxLanes(OffsetTag())) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const float* group_sums = x[i * x_step].group_sums + first / kGroupValues;
        offsets_[i] = hn::MulAdd(hn::LoadU(OffsetTag(), scales.offset + at),
                                 hn::LoadU(OffsetTag(), group_sums + at), offsets_[i]);
      }
    }
  }

  Floats totals_[kRows];
  hn::Vec<OffsetTag> offsets_[kRows];
};

template <class Format, class Arithmetic>
void multiply_rows(const Product& product, const std::byte* prepared) {
  const auto* x = reinterpret_cast<const SpanOf<Arithmetic>*>(prepared);
  HWY_ALIGN float sums[kMostRows * kStreamedColumns];
  // Later rows find their columns in the cache.
  const bool one_pass = product.rows == 1 || product.rows == kMostRows;
  const int64_t width = one_pass ? kStreamedColumns : 32;
  for (int64_t j = 0; j < product.columns; j += width) {
    for (int64_t i = 0; i < product.rows;) {
      const int64_t rows = product.rows - i >= kMostRows ? kMostRows : 1;
      const Product part = product.part(i, rows, j, std::min(width, product.columns - j));
      (rows == 1 ? Dots<Format, Arithmetic, 1>::run : Dots<Format, Arithmetic, kMostRows>::run)(
          part, x + i * ceil_div(product.depth, kSpan), sums);
      finish_streamed(part, row_major(sums, kStreamedColumns));
      i += rows;
    }
  }
}

template <class Format>
struct Multiply {
  static void run(const Product& product, const std::byte* x) {
    const bool exact = product.precision == Precision::Highest;
    (exact ? multiply_rows<Format, InFloats> : multiply_rows<Format, InIntegers>)(product, x);
  }
};

}  // namespace

int64_t prepared_bytes(int64_t depth) { return ceil_div(depth, kSpan) * sizeof(Span<float>); }

bool prepare_dots(const Product& product, std::byte* to) {
  const bool exact = product.precision == Precision::Highest;
  return (exact ? prepare_rows<InFloats> : prepare_rows<InIntegers>)(product, to);
}

void multiply_dots(const Product& product, const std::byte* x) {
  for_format<Multiply>(product.b.blocks)(product, x);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

bool suits_block_dots(const Product& product) {
  return product.b.is_quantized() && product.b.row_step == 1 && suits_streaming(product);
}

int64_t block_dots_scratch(const Product& product) {
  return product.rows * WHERRY_SIMD(prepared_bytes)(product.depth);
}

bool prepare_block_dots(const Product& product, std::byte* scratch) {
  return WHERRY_SIMD(prepare_dots)(product, scratch);
}

void block_dots(const Product& product, const std::byte* scratch) {
  WHERRY_SIMD(multiply_dots)(product, scratch);
}

}  // namespace wherry::kernels
#endif
