// Vectors of float32: loads, stores and the usual functions. isa.h shows how to include it.
// The functions are good to a few units in the last place, and right for NaN and infinities.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_SIMD_INL_H
#undef WHERRY_KERNELS_SIMD_INL_H
#else
#define WHERRY_KERNELS_SIMD_INL_H
#endif

#include "kernels/support/isa.h"
// isa.h chooses the targets, so it comes first.
#include <hwy/highway.h>

#include <cstring>
#include <limits>
#include <numbers>

#include "core/half.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats v, float* to) { hn::StoreU(v, kFloats, to); }

HWY_INLINE Floats load(const BFloat16* from) {
  const auto bits = hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), &from->bits);
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kInts, bits)));
}

// Rounds to nearest even, as BFloat16's constructor does.
HWY_INLINE void store(Floats v, BFloat16* to) {
  const hn::Rebind<int16_t, FloatTag> halves;
  const auto bits = hn::BitCast(
      kInts, hn::IfThenElse(hn::IsNaN(v), hn::BitCast(kFloats, hn::Set(kInts, 0x7fc00000)), v));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kInts, 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(kInts, 0x7fff)), odd);
  hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(rounded)), halves,
             reinterpret_cast<int16_t*>(to));
}

// The first `count` lanes, at most kLanes; the others are zero. No memory past them is touched.
template <class T>
HWY_INLINE Floats load(const T* from, int64_t count) {
  if (count >= kLanes) return load(from);
#if !HWY_MEM_OPS_MIGHT_FAULT
  if constexpr (std::is_same_v<T, float>) {
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
  }
#endif
  T padded[kLanes] = {};
  std::memcpy(padded, from, count * sizeof(T));
  return load(padded);
}

template <class T>
HWY_INLINE void store(Floats v, T* to, int64_t count) {
  if (count >= kLanes) return store(v, to);
#if !HWY_MEM_OPS_MIGHT_FAULT
  if constexpr (std::is_same_v<T, float>) {
    return hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
  }
#endif
  T padded[kLanes];
  store(v, padded);
  std::memcpy(to, padded, count * sizeof(T));
}

// v, with `fill` in the lanes from `count` on.
HWY_INLINE Floats keep_first(Floats v, int64_t count, float fill) {
  return count >= kLanes ? v : hn::IfThenElse(hn::FirstN(kFloats, count), v, splat(fill));
}

HWY_INLINE float sum_lanes(Floats v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }
HWY_INLINE float max_lanes(Floats v) { return hn::GetLane(hn::MaxOfLanes(kFloats, v)); }

// Horner's rule, from the highest power down.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// x within [low, high]. NaN stays.
HWY_INLINE Floats vclamp(Floats x, float low, float high) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(splat(high), hn::Max(splat(low), x));  // x86 gives the second if either is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low),
                        hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x));
#endif
}

namespace detail {

// ln 2 in two parts. The first is short, so its products with exponents are exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;
// Adding it rounds a small float to an integer, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

// e^x = 2^n (1 + fraction), where `rounded` is n + kRounder.
struct Exponential {
  Floats rounded;
  Floats fraction;
};

HWY_INLINE Exponential split_exponential(Floats x) {
  const Floats rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const Floats n = hn::Sub(rounded, splat(kRounder));
  const Floats r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Floats tail =
      polynomial(r, 0.00139012851F, 0.00836316217F, 0.0416668542F, 0.166665778F, 0.5F);
  return {rounded, hn::MulAdd(hn::Mul(r, r), tail, r)};
}

HWY_INLINE Floats power_of_two(hn::Vec<IntTag> n) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(n, hn::Set(kInts, 127))));
}

HWY_INLINE hn::Vec<IntTag> exponent_of(const Exponential& e) {
  return hn::Sub(hn::BitCast(kInts, e.rounded), hn::BitCast(kInts, splat(kRounder)));
}

}  // namespace detail

HWY_INLINE Floats vexp(Floats x) {
  // Arguments whose result is zero take a path that never forms a subnormal, which some CPUs are
  // very slow at: masked attention scores are full of them.
  const auto vanishes = hn::Lt(x, splat(-103.98F));
  const auto e = detail::split_exponential(vclamp(hn::IfThenZeroElse(vanishes, x), -104, 89));
  const Floats mantissa = hn::IfThenZeroElse(vanishes, hn::Add(e.fraction, splat(1)));
#if HWY_TARGET == HWY_AVX3
  const Floats n = hn::Sub(e.rounded, splat(detail::kRounder));
  return Floats{_mm512_maskz_scalef_ps(0xffff, mantissa.raw, n.raw)};
#else
  // In two steps, since 2^n itself may be out of range.
  const auto n = detail::exponent_of(e);
  const auto half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(mantissa, detail::power_of_two(half)),
                 detail::power_of_two(hn::Sub(n, half)));
#endif
}

// e^x - 1, accurate near zero.
HWY_INLINE Floats vexpm1(Floats x) {
  const auto e = detail::split_exponential(vclamp(x, -30, 89));
  // Half the result is formed first, since 2^128 is out of range.
  const Floats scale = detail::power_of_two(hn::Sub(detail::exponent_of(e), hn::Set(kInts, 1)));
  const Floats half = hn::MulAdd(scale, e.fraction, hn::Sub(scale, splat(0.5F)));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(1e-20F)), x, hn::Add(half, half));
}

HWY_INLINE Floats vlog(Floats x) {
  using Limits = std::numeric_limits<float>;
  const auto subnormal = hn::Lt(x, splat(Limits::min()));
  const auto bits = hn::BitCast(kInts, hn::IfThenElse(subnormal, hn::Mul(x, splat(0x1p23F)), x));
  // x = 2^n m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(kInts, 0x3f3504f3)));
  const Floats m = hn::BitCast(kFloats, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const Floats n =
      hn::Sub(hn::ConvertTo(kFloats, exponent), hn::IfThenElseZero(subnormal, splat(23)));
  const Floats f = hn::Sub(m, splat(1));
  const Floats s = hn::Div(f, hn::Add(m, splat(1)));
  const Floats square = hn::Mul(s, s);
  const Floats series = hn::Mul(square, polynomial(square, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3));
  // 2s = f - s f, which keeps the rounding of s out of the leading term.
  const Floats log_m = hn::MulAdd(s, hn::Sub(series, f), f);
  const Floats result =
      hn::MulAdd(n, splat(detail::kLn2High), hn::MulAdd(n, splat(detail::kLn2Low), log_m));
  const Floats edge =
      hn::IfThenElse(hn::Eq(x, splat(0)), splat(-Limits::infinity()),
                     hn::IfThenElse(hn::Lt(x, splat(0)), splat(Limits::quiet_NaN()), x));
  return hn::IfThenElse(hn::And(hn::Gt(x, splat(0)), hn::IsFinite(x)), result, edge);
}

// log(1 + x), accurate near zero.
HWY_INLINE Floats vlog1p(Floats x) {
  const Floats sum = hn::Add(x, splat(1));
  const Floats lost = hn::Div(hn::Sub(x, hn::Sub(sum, splat(1))), sum);
  return hn::Add(vlog(sum), hn::IfThenElseZero(hn::IsFinite(lost), lost));
}

HWY_INLINE Floats vsigmoid(Floats x) {
  return hn::Div(splat(1), hn::Add(splat(1), vexp(hn::Neg(x))));
}

HWY_INLINE Floats vtanh(Floats x) {
  const auto e = detail::split_exponential(vclamp(hn::Mul(hn::Abs(x), splat(2)), 0, 20));
  const Floats scale = detail::power_of_two(detail::exponent_of(e));
  const Floats t = hn::MulAdd(scale, e.fraction, hn::Sub(scale, splat(1)));
  return hn::CopySign(hn::Div(t, hn::Add(t, splat(2))), x);
}

// erfc(a) / e^(-a^2), for a >= 0 up to where erfc vanishes.
HWY_INLINE Floats scaled_erfc(Floats a) {
  const Floats t = hn::Div(splat(1), hn::MulAdd(a, splat(0.4F), splat(1)));
  return hn::Mul(
      t, polynomial(t, 0.041435834F, -0.141215011F, 0.0858535543F, 0.0858110189F, 0.0812572241F,
                    0.192748129F, 0.202054128F, 0.226419568F, 0.225635618F));
}

// The rounding of x^2 costs the far tail up to a few parts in a million.
HWY_INLINE Floats verfc(Floats x) {
  const Floats tail = hn::Mul(vexp(hn::Neg(hn::Mul(x, x))), scaled_erfc(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(2), tail), tail);
}

HWY_INLINE Floats verf(Floats x) {
  const Floats near =
      hn::Mul(x, polynomial(hn::Mul(x, x), -0.000674951065F, 0.00511434535F, -0.0268346239F,
                            0.112833768F, -0.3761262F, 1.12837911F));
  const Floats far = hn::CopySign(hn::Sub(splat(1), verfc(hn::Abs(x))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.75F)), near, far);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
