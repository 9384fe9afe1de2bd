// Products of a few rows by a quantized weight, as in generation. The codes are multiplied as they
// are read, and each group's sum is scaled once. Unless the precision is the highest, the rows are
// first rounded to int16, which halves the instructions.
#include <algorithm>
#include <array>
#include <bit>

#include "kernels/gemm/blocking.h"
#include "kernels/gemm/routes.h"
#include "kernels/gemm/tiles.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/block_dots.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm/block_formats-inl.h"
#include "kernels/gemm/cells-inl.h"
#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using LaneTag = hn::RebindToFloat<WordTag>;
using SignedTag = hn::RebindToSigned<WordTag>;
using Lanes = hn::Vec<LaneTag>;
constexpr LaneTag kLaneTag;
constexpr SignedTag kSigned;

constexpr int kMostRows = 4;
constexpr int64_t kSpan = 256;  // Values of a row that share a scale, when they are rounded.
constexpr int64_t kAheadBytes = 1536;

// The values of a group of x that meet one word of codes each, in the order of its bytes.
using Quad = Lanes[4];

HWY_INLINE Lanes lanes_at(const float* at) { return hn::LoadU(kLaneTag, at); }

// Both arithmetics keep, for each word of a group, kSlots cells. The last is for the term that
// depends only on the sum of the word's four values: that of the zero, or of the offset.
struct InFloats {
  static constexpr int kSlots = 5;
  static constexpr bool kRounds = false;

  // Codes are masked where they lie in their word, so x is scaled down to match.
  template <int kZero>
  static HWY_INLINE void prepare(const Quad& x, Lanes /*inverse*/, float* to) {
    constexpr std::array kFactors{1.F, 0x1p-8F, 0x1p-16F, 1.F};
    for (int i = 0; i < 4; ++i) {
      hn::StoreU(hn::Mul(x[i], hn::Set(kLaneTag, kFactors[i])), kLaneTag, to + i * kGroupWords);
    }
    const Lanes sum = hn::Add(hn::Add(x[0], x[1]), hn::Add(x[2], x[3]));
    hn::StoreU(hn::Mul(sum, hn::Set(kLaneTag, kZero == 0 ? 1 : -kZero)), kLaneTag,
               to + 4 * kGroupWords);
  }

  HWY_INLINE explicit InFloats(Words codes) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const Words byte =
          i == 3 ? hn::ShiftRight<24>(codes) : hn::And(codes, hn::Set(kWords, 0xffU << 8 * i));
      bytes[i] = hn::ConvertTo(kLaneTag, hn::BitCast(kSigned, byte));
    }
  }

  template <int kZero>
  HWY_INLINE Lanes dot(const float* x) const {
    Lanes sum = kZero == 0 ? hn::Mul(bytes[0], lanes_at(x))
                           : hn::MulAdd(bytes[0], lanes_at(x), lanes_at(x + 4 * kGroupWords));
#pragma GCC unroll 3
    for (int i = 1; i < 4; ++i) sum = hn::MulAdd(bytes[i], lanes_at(x + i * kGroupWords), sum);
    return sum;
  }

  Quad bytes;
};

struct InIntegers {
  static constexpr int kSlots = 3;
  static constexpr bool kRounds = true;

  template <int kZero>
  static HWY_INLINE void prepare(const Quad& x, Lanes inverse, float* to) {
    auto sum = PairSums<SignedTag>::zero();
    for (int i = 0; i < 2; ++i) {
      const Words pairs = integer_pairs(kLaneTag, x[i], x[i + 2], inverse);
      hn::StoreU(hn::BitCast(kLaneTag, pairs), kLaneTag, to + i * kGroupWords);
      sum.add(hn::BitCast(kSigned, pairs), hn::Set(kSigned, 0x10001));
    }
    const Lanes last = kZero == 0
                           ? hn::ConvertTo(kLaneTag, sum.total())
                           : hn::BitCast(kLaneTag, hn::Mul(sum.total(), hn::Set(kSigned, -kZero)));
    hn::StoreU(last, kLaneTag, to + 2 * kGroupWords);
  }

  HWY_INLINE explicit InIntegers(Words codes) : even(hn::And(codes, hn::Set(kWords, 0x00ff00ff))) {
#if HWY_TARGET == HWY_SCALAR
    odd = hn::ShiftRight<8>(hn::Xor(codes, even));
#else
    odd = hn::BitCast(kWords,
                      hn::ShiftRight<8>(hn::BitCast(hn::Repartition<uint16_t, WordTag>(), codes)));
#endif
  }

  template <int kZero>
  HWY_INLINE Lanes dot(const float* x) const {
    const auto cells = [&](int slot) WHERRY_PACKED {
      return hn::BitCast(kSigned, lanes_at(x + slot * kGroupWords));
    };
    auto sum = PairSums<SignedTag>::zero();
    sum.add(hn::BitCast(kSigned, even), cells(0));
    sum.add(hn::BitCast(kSigned, odd), cells(1));
    return hn::ConvertTo(kLaneTag, kZero == 0 ? sum.total() : hn::Add(sum.total(), cells(2)));
  }

  Words even;
  Words odd;
};

// A prepared row: for each span, a cache line with its scale, and then its groups.
template <class Arithmetic>
struct Prepared {
  static constexpr int64_t kHead = 16;
  static constexpr int64_t kGroupCells = Arithmetic::kSlots * kGroupWords;
  static constexpr int64_t kSpanCells = kHead + kSpan / kGroupValues * kGroupCells;
  static int64_t row_cells(int64_t depth) { return ceil_div(depth, kSpan) * kSpanCells; }
};

template <class Format, class Arithmetic>
bool prepare_rows(const Product& product, float* to) {
  using Layout = Prepared<Arithmetic>;
  HWY_ALIGN float values[kSpan];
  for (int64_t i = 0; i < product.rows; ++i) {
    for (int64_t k = 0; k < product.depth; k += kSpan, to += Layout::kSpanCells) {
      const int64_t count = std::min(kSpan, product.depth - k);
      read_row(from(product.a, i, k), count, values);
      // As integers, magnitudes keep their order, and NaN is the greatest.
      auto bits = hn::Zero(kInts);
      for (int64_t at = 0; at < count; at += kLanes) {
        bits = hn::Max(bits, hn::BitCast(kInts, hn::Abs(load(values + at))));
      }
      const auto greatest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, bits)));
      if (!(greatest < 0x1p64F)) return false;
      *to = std::max(greatest / 32767, std::numeric_limits<float>::min());
      const Lanes inverse = hn::Set(kLaneTag, 1 / *to);
      for (int64_t word = 0; word < count / 4; word += kWordLanes) {
        Quad x;
        hn::LoadInterleaved4(kLaneTag, values + 4 * word, x[0], x[1], x[2], x[3]);
        float* group = to + Layout::kHead + word / kGroupWords * Layout::kGroupCells;
        Arithmetic::template prepare<Format::kZero>(x, inverse, group + word % kGroupWords);
      }
    }
  }
  return true;
}

template <class Format, class Arithmetic, int kRows>
class Dots {
 public:
  // sums[i][j] = (row i of x) . (column j of b)
  static void run(const Product& part, const float* x, float* sums) {
    const int64_t x_step = Layout::row_cells(part.depth);
    for (int64_t j = 0; j < part.columns; ++j) {
      const int64_t skipped = (part.b.first + j * part.b.column_step) / Format::kValues;
      const uint8_t* block =
          reinterpret_cast<const uint8_t*>(part.b.data) + skipped * Format::kBytes;
      Lanes totals[kRows];
#pragma GCC unroll 4
      for (Lanes& total : totals) total = hn::Zero(kLaneTag);
      const float* span = x;
      for (int64_t left = part.depth; left > 0; left -= kSpan, span += Layout::kSpanCells) {
#pragma GCC unroll 5
        for (int64_t at = 0; at < kSpan / Format::kValues * Format::kBytes; at += 64) {
          __builtin_prefetch(block + kAheadBytes + at);
        }
        Dots dots;
        const int64_t count = std::min(kSpan, left) / Format::kValues;
#pragma GCC unroll 2
        for (int64_t i = 0; i < count; ++i, block += Format::kBytes) {
          dots.add_block(block, span + Layout::kHead + i * Layout::kGroupCells, x_step);
        }
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) {
          const Lanes scale = hn::Set(kLaneTag, Arithmetic::kRounds ? span[i * x_step] : 1);
          totals[i] = hn::MulAdd(hn::Add(dots.scaled_[i], dots.offsets_[i]), scale, totals[i]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        sums[i * kStreamedColumns + j] = hn::GetLane(hn::SumOfLanes(kLaneTag, totals[i]));
      }
    }
  }

 private:
  using Layout = Prepared<Arithmetic>;

  HWY_INLINE Dots() {
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) scaled_[i] = offsets_[i] = hn::Zero(kLaneTag);
  }

  static HWY_INLINE Lanes scale_of(const float* scales, int word) {
    if constexpr (Format::kScalesPerGroup == 2 && kWordLanes == kGroupWords) {
      return hn::IfThenElse(hn::FirstN(kLaneTag, 4), hn::Set(kLaneTag, scales[0]),
                            hn::Set(kLaneTag, scales[1]));
    }
    return hn::Set(kLaneTag, scales[word * Format::kScalesPerGroup / kGroupWords]);
  }

  HWY_INLINE void add_block(const uint8_t* block, const float* x, int64_t x_step) {
    typename Format::Scales scales{};
    Format::read_scales(block, scales.scale, scales.offset);
    // Scales are broadcast from memory: from a register, each would take two shuffles.
    if constexpr (Format::kGroups > 1) asm("" : "+m"(scales));
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 8
#endif
    for (int group = 0; group < Format::kGroups; ++group, x += Layout::kGroupCells) {
      for (int word = 0; word < kGroupWords; word += kWordLanes) {
        const Arithmetic codes(Format::codes(block, group, word));
        const Lanes scale = scale_of(scales.scale + group * Format::kScalesPerGroup, word);
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) {
          const float* cells = x + i * x_step + word;
          scaled_[i] = hn::MulAdd(codes.template dot<Format::kZero>(cells), scale, scaled_[i]);
          if constexpr (Format::kZero == 0) {
            offsets_[i] = hn::MulAdd(lanes_at(cells + (Arithmetic::kSlots - 1) * kGroupWords),
                                     hn::Set(kLaneTag, scales.offset[group]), offsets_[i]);
          }
        }
      }
    }
  }

  Lanes scaled_[kRows];
  Lanes offsets_[kRows];
};

template <class Format, class Arithmetic>
void multiply_rows(const Product& product, const float* x) {
  HWY_ALIGN float sums[kMostRows * kStreamedColumns];
  // Later rows find their columns in the cache.
  const bool one_pass = product.rows == 1 || product.rows == kMostRows;
  const int64_t width = one_pass ? kStreamedColumns : 32;
  for (int64_t j = 0; j < product.columns; j += width) {
    for (int64_t i = 0; i < product.rows;) {
      const int64_t rows = product.rows - i >= kMostRows ? kMostRows : 1;
      const Product part = product.part(i, rows, j, std::min(width, product.columns - j));
      (rows == 1 ? Dots<Format, Arithmetic, 1>::run : Dots<Format, Arithmetic, kMostRows>::run)(
          part, x + i * Prepared<Arithmetic>::row_cells(product.depth), sums);
      finish_streamed(part, row_major(sums, kStreamedColumns));
      i += rows;
    }
  }
}

template <class Format>
struct Prepare {
  static bool run(const Product& product, float* to) {
    const bool exact = product.precision == Precision::Highest;
    return (exact ? prepare_rows<Format, InFloats> : prepare_rows<Format, InIntegers>)(product, to);
  }
};

template <class Format>
struct Multiply {
  static void run(const Product& product, const float* x) {
    const bool exact = product.precision == Precision::Highest;
    (exact ? multiply_rows<Format, InFloats> : multiply_rows<Format, InIntegers>)(product, x);
  }
};

}  // namespace

int64_t prepared_cells(int64_t depth) { return Prepared<InFloats>::row_cells(depth); }

bool prepare_dots(const Product& product, float* to) {
  return for_format<Prepare>(product.b.blocks)(product, to);
}

void multiply_dots(const Product& product, const float* x) {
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
  return product.rows * WHERRY_SIMD(prepared_cells)(product.depth) * kCellBytes;
}

bool prepare_block_dots(const Product& product, std::byte* scratch) {
  return WHERRY_SIMD(prepare_dots)(product, reinterpret_cast<float*>(scratch));
}

void block_dots(const Product& product, const std::byte* scratch) {
  WHERRY_SIMD(multiply_dots)(product, reinterpret_cast<const float*>(scratch));
}

}  // namespace wherry::kernels
#endif
