// How each of GGUF's block formats holds its values, for vector code.
//
// A block is one or eight groups of 32 values. A value is scale * (code - kZero) + offset, where
// the code is a byte; a format has a zero or offsets, never both. codes() gives a group's codes
// four to a 32-bit word, from `word` on, so that the same code serves vectors of any width.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_BLOCK_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_BLOCK_FORMATS_INL_H
#undef WHERRY_KERNELS_BLOCK_FORMATS_INL_H
#else
#define WHERRY_KERNELS_BLOCK_FORMATS_INL_H
#endif

#include "kernels/gemm/factor.h"
#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

inline constexpr int kGroupWords = kGroupValues / 4;
using WordTag = hn::CappedTag<uint32_t, kGroupWords>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWords;
inline constexpr int kWordLanes = hn::MaxLanes(kWords);

namespace blocks {

template <class T>
HWY_INLINE T read(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

HWY_INLINE float half(const uint8_t* at) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Scales are often subnormal in float16, which the instruction takes at full speed.
  const hn::Full64<uint16_t> bits;
  const auto narrow = hn::BitCast(hn::Full64<hwy::float16_t>(), hn::Set(bits, read<uint16_t>(at)));
  return hn::GetLane(hn::PromoteTo(hn::Full128<float>(), narrow));
#else
  return read<Float16>(at);
#endif
}

HWY_INLINE Words words(const uint8_t* at, int word) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(kWords, read<uint32_t>(at + 4 * word));
#else
  return hn::BitCast(kWords, hn::LoadU(hn::Repartition<uint8_t, WordTag>(), at + 4 * word));
#endif
}

// In each byte, the bits of `mask`.
HWY_INLINE Words masked(Words v, uint32_t mask) {
  return hn::And(v, hn::Set(kWords, mask * 0x01010101U));
}

// In each byte, the bits of `mask` moved from bit `from` to bit 4.
HWY_INLINE Words high_bits(Words v, int from, uint32_t mask) {
  return masked(from > 4 ? hn::ShiftRightSame(v, from - 4) : hn::ShiftLeftSame(v, 4 - from),
                mask << 4);
}

// Sixteen bytes hold the first half of a group in their low nibbles, and the second in their high.
HWY_INLINE Words split_nibbles(const uint8_t* at, int word) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  static_cast<void>(word);
  const Words both = hn::BitCast(kWords, hn::LoadDup128(hn::Repartition<uint8_t, WordTag>(), at));
  static constexpr uint32_t kShifts[] = {0, 0, 0, 0, 4, 4, 4, 4};
  return masked(both >> hn::LoadU(kWords, kShifts), 15);
#else
  return masked(hn::ShiftRightSame(words(at, word % 4), word & 4), 15);
#endif
}

// Bit i of the 32 at `at` is the fifth of code i. The product spreads a nibble over four bytes.
HWY_INLINE Words fifth_bits(const uint8_t* at, int word) {
  static constexpr uint32_t kShifts[] = {0, 4, 8, 12, 16, 20, 24, 28};
  const Words nibbles = hn::Set(kWords, read<uint32_t>(at)) >> hn::LoadU(kWords, kShifts + word);
  return masked(hn::Mul(hn::And(nibbles, hn::Set(kWords, 15)), hn::Set(kWords, 0x02040810)), 16);
}

template <BlockType kType, int kZeroCode, int kPerGroup = 1>
struct Format {
  static constexpr int64_t kBytes = rules::block_format(static_cast<int64_t>(kType)).bytes;
  static constexpr int64_t kValues = rules::block_format(static_cast<int64_t>(kType)).values;
  static constexpr int kGroups = kValues / kGroupValues;
  static constexpr int kScalesPerGroup = kPerGroup;
  static constexpr int kZero = kZeroCode;

  struct Scales {
    float scale[kGroups * kPerGroup];
    float offset[kGroups];
  };
};

// Q4_0, Q4_1, Q5_0 and Q5_1: the scale, an offset if there is no zero, fifth bits, and nibbles.
template <BlockType kType, int kBits, bool kOffset>
struct Small : Format<kType, kOffset ? 0 : 1 << (kBits - 1)> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* offset) {
    *scale = half(block);
    if constexpr (kOffset) *offset = half(block + 2);
  }
  static HWY_INLINE Words codes(const uint8_t* block, int /*group*/, int word) {
    const Words low = split_nibbles(block + Small::kBytes - 16, word);
    return kBits == 4 ? low : hn::Or(low, fifth_bits(block + (kOffset ? 4 : 2), word));
  }
};

struct Q8 : Format<BlockType::Q8_0, 128> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* /*offset*/) {
    *scale = half(block);
  }
  static HWY_INLINE Words codes(const uint8_t* block, int /*group*/, int word) {
    return hn::Xor(words(block + 2, word), hn::Set(kWords, 0x80808080U));
  }
};

template <int kCount, class Byte>
HWY_INLINE void scale_bytes(const Byte* bytes, float factor, float* to) {
  const hn::RebindToFloat<WordTag> floats;
  const hn::RebindToSigned<WordTag> ints;
#pragma GCC unroll 2
  for (int i = 0; i < kCount; i += kWordLanes) {
    const auto wide = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, WordTag>(), bytes + i));
    hn::StoreU(hn::Mul(hn::ConvertTo(floats, wide), hn::Set(floats, factor)), floats, to + i);
  }
}

// Q4_K and Q5_K: two factors, eight scales and eight minima of six bits, fifth bits, and nibbles.
template <BlockType kType, int kBits>
struct Large : Format<kType, 0> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* offset) {
    // The last four have their low bits in the third word, and their top two above the first four.
    const auto unpacked = [](uint32_t first, uint32_t nibbles) {
      const uint32_t last = (nibbles & 0x0f0f0f0fU) | (first >> 2 & 0x30303030U);
      return (first & 0x3f3f3f3fU) | uint64_t{last} << 32;
    };
    const auto third = read<uint32_t>(block + 12);
    const uint64_t scales = unpacked(read<uint32_t>(block + 4), third);
    const uint64_t minima = unpacked(read<uint32_t>(block + 8), third >> 4);
    scale_bytes<8>(reinterpret_cast<const uint8_t*>(&scales), half(block), scale);
    scale_bytes<8>(reinterpret_cast<const uint8_t*>(&minima), -half(block + 2), offset);
  }
  static HWY_INLINE Words codes(const uint8_t* block, int group, int word) {
    const Words pair = words(block + Large::kBytes - 128 + group / 2 * 32, word);
    const Words low = masked(hn::ShiftRightSame(pair, group % 2 * 4), 15);
    return kBits == 4 ? low : hn::Or(low, high_bits(words(block + 16, word), group, 1));
  }
};

// Nibbles, pairs of high bits, a signed scale for each half of a group, and their factor.
struct Q6 : Format<BlockType::Q6_K, 32, 2> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* /*offset*/) {
    scale_bytes<16>(reinterpret_cast<const int8_t*>(block + 192), half(block + 208), scale);
  }
  static HWY_INLINE Words codes(const uint8_t* block, int group, int word) {
    const Words pair = words(block + group / 4 * 64 + group % 2 * 32, word);
    return hn::Or(masked(hn::ShiftRightSame(pair, (group & 2) * 2), 15),
                  high_bits(words(block + 128 + group / 4 * 32, word), group % 4 * 2, 3));
  }
};

}  // namespace blocks

// The instance of Choose for a type's format.
template <template <class> class Choose>
auto for_format(BlockType type) {
  using enum rules::BlockType;
  if (type == Q4_0) return &Choose<blocks::Small<Q4_0, 4, false>>::run;
  if (type == Q4_1) return &Choose<blocks::Small<Q4_1, 4, true>>::run;
  if (type == Q5_0) return &Choose<blocks::Small<Q5_0, 5, false>>::run;
  if (type == Q5_1) return &Choose<blocks::Small<Q5_1, 5, true>>::run;
  if (type == Q4_K) return &Choose<blocks::Large<Q4_K, 4>>::run;
  if (type == Q5_K) return &Choose<blocks::Large<Q5_K, 5>>::run;
  if (type == Q6_K) return &Choose<blocks::Q6>::run;
  return &Choose<blocks::Q8>::run;
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
