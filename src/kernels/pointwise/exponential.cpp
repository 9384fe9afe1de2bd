// The common transcendental functions of ops/unary.yaml, trig.yaml and activation.yaml.
#include "generated/kernels/activation.h"
#include "generated/kernels/trig.h"
#include "generated/kernels/unary.h"
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise/exponential.cpp"
#include <hwy/foreach_target.h>

#include "kernels/pointwise/formula-inl.h"
// It needs the target that the line above selects.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

template <class V>
HWY_INLINE V exp_of(V x) {
  return exp(x);
}

template <class V>
HWY_INLINE V expm1_of(V x) {
  return expm1(x);
}

template <class V>
HWY_INLINE V log_of(V x) {
  return log(x);
}

template <class V>
HWY_INLINE V log1p_of(V x) {
  return log1p(x);
}

template <class V>
HWY_INLINE V erf_of(V x) {
  return erf(x);
}

template <class V>
HWY_INLINE V erfc_of(V x) {
  return erfc(x);
}

template <class V>
HWY_INLINE V tanh_of(V x) {
  return tanh(x);
}

// Highway's sine and cosine hold for moderate angles. The C library does the other lanes.
HWY_INLINE Wide with_far_angles(Floats near, Floats x, float (*exact)(float)) {
  constexpr float kModerate = 30000;
  if (hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(kModerate)))) return near;
  float angles[kLanes];
  float results[kLanes];
  store(x, angles);
  store(near, results);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(std::abs(angles[i]) < kModerate)) results[i] = exact(angles[i]);
  }
  return load(results);
}

HWY_INLINE Wide sin(Wide x) { return with_far_angles(hn::Sin(kFloats, x.lanes), x.lanes, sinf); }
HWY_INLINE Wide cos(Wide x) { return with_far_angles(hn::Cos(kFloats, x.lanes), x.lanes, cosf); }
using std::sin, std::cos;

template <class V>
HWY_INLINE V sin_of(V x) {
  return sin(x);
}

template <class V>
HWY_INLINE V cos_of(V x) {
  return cos(x);
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void exp(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, exp_of), {out, x});
}

void expm1(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, expm1_of), {out, x});
}

void log(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, log_of), {out, x});
}

void log1p(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, log1p_of), {out, x});
}

void erf(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, erf_of), {out, x});
}

void erfc(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, erfc_of), {out, x});
}

void tanh(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, tanh_of), {out, x});
}

void sin(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, sin_of), {out, x});
}

void cos(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, cos_of), {out, x});
}

void sigmoid(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, sigmoid), {out, x});
}

}  // namespace wherry::kernels
#endif
