#include "kernels/optim/moment_codes.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/optim/moment_codes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using Ints = hn::Vec<IntTag>;
constexpr hn::Rebind<uint8_t, FloatTag> kBytes;
constexpr int kTopAverage = 127;
constexpr int kTopSquare = 255;

HWY_INLINE Floats decoded(Ints code, int top, float scale) {
  const Floats root = hn::ConvertTo(kFloats, code) * splat(1.0F / static_cast<float>(top));
  return (root * root) * (root * root) * splat(scale);
}

HWY_INLINE Ints encoded(Floats magnitude, int top, float scale, Floats dither) {
  const Floats ratio = magnitude * splat(scale > 1e-30F ? 1 / scale : 0);
  const Floats code = hn::MulAdd(hn::Sqrt(hn::Sqrt(ratio)), splat(static_cast<float>(top)), dither);
  return hn::Min(hn::ConvertTo(kInts, code), hn::Set(kInts, top));
}

// Numbers in [0, 1). Multiples of an irrational `turn` cover that evenly over any run of steps.
HWY_INLINE Floats dither(int64_t first, uint32_t step, uint32_t turn) {
  const hn::RebindToUnsigned<FloatTag> words;
  const auto place = hn::Iota(words, static_cast<uint32_t>(first));
  const auto bits = hn::Mul(place, hn::Set(words, 0xc13fa9a9U)) + hn::Set(words, step * turn);
  return hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::ShiftRight<16>(bits))) * splat(0x1p-16F);
}

}  // namespace

void decode_block(const CodedMoment& average, const CodedMoment& square, BlockMoments& moments) {
  for (int64_t i = 0; i < rules::kQuantizedBlock; i += kLanes) {
    const Ints code = hn::PromoteTo(kInts, hn::LoadU(kBytes, &average.codes[i]));
    const Floats sign = hn::BitCast(kFloats, hn::ShiftLeft<24>(code));
    const Floats size = decoded(code & hn::Set(kInts, kTopAverage), kTopAverage, average.scale);
    store(hn::CopySign(size, sign), &moments.average[i]);
    const Floats root = decoded(hn::PromoteTo(kInts, hn::LoadU(kBytes, &square.codes[i])),
                                kTopSquare, square.scale);
    store(root * root, &moments.square[i]);
  }
}

void encode_block(BlockMoments& moments, uint32_t step, CodedMoment& average, CodedMoment& square) {
  Floats top_average = splat(0), top_root = splat(0);
  for (int64_t i = 0; i < rules::kQuantizedBlock; i += kLanes) {
    const Floats root = hn::Sqrt(load(&moments.square[i]));
    store(root, &moments.square[i]);
    top_root = hn::Max(top_root, root);
    top_average = hn::Max(top_average, hn::Abs(load(&moments.average[i])));
  }
  const float average_scale = average.scale = max_lanes(top_average);
  const float root_scale = square.scale = max_lanes(top_root);
  for (int64_t i = 0; i < rules::kQuantizedBlock; i += kLanes) {
    const Floats value = load(&moments.average[i]);
    const Ints sign = hn::ShiftRight<24>(hn::BitCast(kInts, value)) & hn::Set(kInts, 0x80);
    const Ints size =
        encoded(hn::Abs(value), kTopAverage, average_scale, dither(i, step, 0x6a09e667U));
    hn::StoreU(hn::DemoteTo(kBytes, size | sign), kBytes, &average.codes[i]);
    // The square is a divisor, so it never rounds to zero under an average that does not.
    const Ints root =
        encoded(load(&moments.square[i]), kTopSquare, root_scale, dither(i, step, 0x9e3779b9U));
    hn::StoreU(hn::DemoteTo(kBytes, hn::Max(root, hn::Min(size, hn::Set(kInts, 1)))), kBytes,
               &square.codes[i]);
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void decode_moments(const CodedMoment& average, const CodedMoment& square, BlockMoments& moments) {
  WHERRY_SIMD(decode_block)(average, square, moments);
}

void encode_moments(BlockMoments& moments, uint32_t step, CodedMoment& average,
                    CodedMoment& square) {
  WHERRY_SIMD(encode_block)(moments, step, average, square);
}

}  // namespace wherry::kernels
#endif
