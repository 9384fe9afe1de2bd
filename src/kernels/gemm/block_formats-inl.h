// How each of GGUF's block formats holds its values, for vector code.
//
// A block is one or eight groups of 32 values. A value is scale * code + offset, and only some
// formats have offsets. codes() gives a vector of a group's codes, from the one at `first` on, in
// lanes of int16 or int32.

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

template <class Tag, class Byte>
HWY_INLINE hn::Vec<Tag> bytes(Tag tag, const Byte* at) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Byte, Tag>(), at));
}

// The bits of `mask`, after a shift to the right, or to the left if `shift` is negative.
template <class Tag>
HWY_INLINE hn::Vec<Tag> field(Tag tag, hn::Vec<Tag> v, int shift, int mask) {
  if (shift != 0) v = shift > 0 ? hn::ShiftRightSame(v, shift) : hn::ShiftLeftSame(v, -shift);
  return hn::And(v, hn::Set(tag, mask));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> nibbles(Tag tag, const uint8_t* at, bool high) {
  return high ? hn::ShiftRight<4>(bytes(tag, at)) : field(tag, bytes(tag, at), 0, 15);
}

// Sixteen bytes hold the first half of a group in their low nibbles, and the second in their high.
template <class Tag>
HWY_INLINE hn::Vec<Tag> split_nibbles(Tag tag, const uint8_t* at, int first) {
  if constexpr (hn::MaxLanes(Tag()) == kGroupValues) {
    const auto both = hn::PromoteTo(tag, hn::LoadDup128(hn::Rebind<uint8_t, Tag>(), at));
    return field(tag, both >> hn::IfThenZeroElse(hn::FirstN(tag, 16), hn::Set(tag, 4)), 0, 15);
  } else {
    return nibbles(tag, at + first % 16, first >= 16);
  }
}

// Bit i of the 32 at `at` is the fifth of code i.
template <class Tag>
HWY_INLINE auto fifth_bits(Tag tag, const uint8_t* at, int first) {
  if constexpr (HWY_TARGET == HWY_SCALAR) {
    return hn::TestBit(hn::Set(tag, at[first / 8]), hn::Set(tag, 1 << first % 8));
  } else if constexpr (hn::MaxLanes(Tag()) < 8) {
    const uint8_t bits[8] = {static_cast<uint8_t>(at[first / 8] >> first % 8)};
    return hn::LoadMaskBits(tag, bits);
  } else {
    return hn::LoadMaskBits(tag, at + first / 8);
  }
}

template <BlockType kType, bool kOffsets, int kPerGroup = 1>
struct Format {
  static constexpr int64_t kBytes = rules::block_format(static_cast<int64_t>(kType)).bytes;
  static constexpr int64_t kValues = rules::block_format(static_cast<int64_t>(kType)).values;
  static constexpr int kGroups = kValues / kGroupValues;
  static constexpr int kScaledValues = kGroupValues / kPerGroup;  // Those that share a scale.
  static constexpr bool kHasOffsets = kOffsets;

  struct Scales {
    float scale[kGroups * kPerGroup];
    float offset[kGroups];
  };
};

// Q4_0, Q4_1, Q5_0 and Q5_1: the scale, perhaps an offset, fifth bits, and nibbles. Without an
// offset, the middle of the bits' range stands for zero.
template <BlockType kType, int kBits, bool kOffset>
struct Small : Format<kType, kOffset> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* offset) {
    *scale = half(block);
    if constexpr (kOffset) *offset = half(block + 2);
  }
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> codes(Tag tag, const uint8_t* block, int /*group*/, int first) {
    const auto low = split_nibbles(tag, block + Small::kBytes - 16, first);
    if constexpr (kBits == 4) return kOffset ? low : hn::Sub(low, hn::Set(tag, 8));
    const auto fifth = fifth_bits(tag, block + (kOffset ? 4 : 2), first);
    const auto sixteen = hn::Set(tag, 16);
    return kOffset ? hn::Add(low, hn::IfThenElseZero(fifth, sixteen))
                   : hn::Sub(low, hn::IfThenZeroElse(fifth, sixteen));
  }
};

struct Q8 : Format<BlockType::Q8_0, false> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* /*offset*/) {
    *scale = half(block);
  }
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> codes(Tag tag, const uint8_t* block, int /*group*/, int first) {
    return bytes(tag, reinterpret_cast<const int8_t*>(block + 2 + first));
  }
};

template <int kCount, class Byte>
HWY_INLINE void scale_bytes(const Byte* from, float factor, float* to) {
  const hn::CappedTag<float, kCount> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
#pragma GCC unroll 2
  for (size_t i = 0; i < kCount; i += hn::Lanes(floats)) {
    const auto wide = hn::ConvertTo(floats, bytes(ints, from + i));
    hn::StoreU(hn::Mul(wide, hn::Set(floats, factor)), floats, to + i);
  }
}

// Q4_K and Q5_K: two factors, eight scales and eight minima of six bits, fifth bits, and nibbles.
template <BlockType kType, int kBits>
struct Large : Format<kType, true> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* offset) {
    // The last four have their low bits in the third word, and their top two above the first four.
    const auto unpacked = [](uint32_t first, uint32_t rest) {
      const uint32_t last = (rest & 0x0f0f0f0fU) | (first >> 2 & 0x30303030U);
      return (first & 0x3f3f3f3fU) | uint64_t{last} << 32;
    };
    const auto third = read<uint32_t>(block + 12);
    const uint64_t scales = unpacked(read<uint32_t>(block + 4), third);
    const uint64_t minima = unpacked(read<uint32_t>(block + 8), third >> 4);
    scale_bytes<8>(reinterpret_cast<const uint8_t*>(&scales), half(block), scale);
    scale_bytes<8>(reinterpret_cast<const uint8_t*>(&minima), -half(block + 2), offset);
  }
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> codes(Tag tag, const uint8_t* block, int group, int first) {
    const auto low = nibbles(tag, block + Large::kBytes - 128 + group / 2 * 32 + first, group % 2);
    if constexpr (kBits == 4) return low;
    return hn::Or(low, field(tag, bytes(tag, block + 16 + first), group - 4, 16));
  }
};

// Nibbles, pairs of high bits, a signed scale for each half of a group, and their factor.
struct Q6 : Format<BlockType::Q6_K, false, 2> {
  static HWY_INLINE void read_scales(const uint8_t* block, float* scale, float* /*offset*/) {
    scale_bytes<16>(reinterpret_cast<const int8_t*>(block + 192), half(block + 208), scale);
  }
  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> codes(Tag tag, const uint8_t* block, int group, int first) {
    const auto low = nibbles(tag, block + group / 4 * 64 + group % 2 * 32 + first, group & 2);
    const auto high = bytes(tag, block + 128 + group / 4 * 32 + first);
    return hn::Sub(hn::Or(low, field(tag, high, group % 4 * 2 - 4, 48)), hn::Set(tag, 32));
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
