// Lets one loop serve float32, a vector at a time, and float64, an element at a time.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_PACK_INL_H
#undef WHERRY_KERNELS_PACK_INL_H
#else
#define WHERRY_KERNELS_PACK_INL_H
#endif

#include <cmath>

#include "kernels/support/simd-inl.h"

// For the lambdas given to for_packs and sum_packs: inlined, their checks for a tail fold away.
#undef WHERRY_PACKED
#define WHERRY_PACKED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

HWY_INLINE double splat(double value) { return value; }
HWY_INLINE double load(const double* from, int64_t /*count*/) { return *from; }
HWY_INLINE void store(double v, double* to, int64_t /*count*/) { *to = v; }
HWY_INLINE double keep_first(double v, int64_t /*count*/, float /*fill*/) { return v; }
HWY_INLINE double sum_lanes(double v) { return v; }
HWY_INLINE double vexp(double x) { return std::exp(x); }

HWY_INLINE double pack_sqrt(double x) { return std::sqrt(x); }
HWY_INLINE Floats pack_sqrt(Floats x) { return hn::Sqrt(x); }

// a * b + c. Left to the compiler, which products are fused could differ between a loop's body and
// its tail, and then an element's result would depend on where a thread's or a tile's share ends.
HWY_INLINE double pack_fma(double a, double b, double c) { return a * b + c; }
HWY_INLINE Floats pack_fma(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }

// The greater, or b if that is NaN.
HWY_INLINE double pack_max(double a, double b) { return a > b ? a : b; }
HWY_INLINE Floats pack_max(Floats a, Floats b) { return hn::IfThenElse(hn::Gt(a, b), a, b); }

template <class T>
using Pack = decltype(splat(T{}));
template <class T>
inline constexpr int64_t kPackSize = std::is_same_v<T, float> ? kLanes : 1;

// body(i, count) for the packs of [0, n). Only the last may be short.
template <class T, class Body>
HWY_INLINE void for_packs(int64_t n, const Body& body) {
  int64_t i = 0;
  for (; i + kPackSize<T> <= n; i += kPackSize<T>) body(i, kPackSize<T>);
  if (kPackSize<T> > 1 && i < n) body(i, n - i);
}

// The sum of the first `count` elements of each term(i, count). Four sums hide the adder's latency.
template <class T, class Term>
HWY_INLINE T sum_packs(int64_t n, const Term& term) {
  constexpr int64_t kSize = kPackSize<T>;
  Pack<T> a = splat(T{}), b = a, c = a, d = a;
  int64_t i = 0;
  for (; i + 4 * kSize <= n; i += 4 * kSize) {
    a += term(i, kSize);
    b += term(i + kSize, kSize);
    c += term(i + 2 * kSize, kSize);
    d += term(i + 3 * kSize, kSize);
  }
  for (; i < n; i += kSize) a += keep_first(term(i, n - i), n - i, 0);
  return sum_lanes((a + b) + (c + d));
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
