// The matrices of F(4, 3), which evaluate and interpolate polynomials at 0, a, -a, b, -b and
// infinity. These a and b lose far less to rounding than the usual 1 and 2.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_WINOGRAD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_WINOGRAD_MATH_INL_H
#undef WHERRY_KERNELS_WINOGRAD_MATH_INL_H
#else
#define WHERRY_KERNELS_WINOGRAD_MATH_INL_H
#endif

#include "kernels/conv/winograd.h"
#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;
// Lagrange's denominators at 0, a and b, inverted.
inline constexpr float kScale0 = 1 / (kA2 * kB2);
inline constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
inline constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

// x + c y
HWY_INLINE Floats plus(Floats x, float c, Floats y) { return hn::MulAdd(splat(c), y, x); }
HWY_INLINE Floats times(float c, Floats x) { return hn::Mul(splat(c), x); }

// A polynomial at p and -p, from its even part and its odd part over p.
HWY_INLINE void at_both_signs(Floats even, float p, Floats odd, Floats* to) {
  to[0] = plus(even, p, odd);
  to[1] = hn::NegMulAdd(splat(p), odd, even);
}

struct InputTransform {
  static constexpr int kFrom = 6, kTo = 6;
  static HWY_INLINE void apply(const Floats* d, Floats* to) {
    to[0] = plus(plus(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]);
    at_both_signs(plus(d[4], -kB2, d[2]), kA, plus(d[3], -kB2, d[1]), to + 1);
    at_both_signs(plus(d[4], -kA2, d[2]), kB, plus(d[3], -kA2, d[1]), to + 3);
    to[5] = plus(plus(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1]);
  }
};

struct ResultTransform {
  static constexpr int kFrom = 6, kTo = 4;
  static HWY_INLINE void apply(const Floats* m, Floats* to) {
    const Floats even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
    to[0] = hn::Add(hn::Add(even_a, even_b), m[0]);
    to[1] = plus(times(kA, odd_a), kB, odd_b);
    to[2] = plus(times(kA2, even_a), kB2, even_b);
    to[3] = plus(plus(m[5], kA2 * kA, odd_a), kB2 * kB, odd_b);
  }
};

struct GradientTransform {
  static constexpr int kFrom = 4, kTo = 6;
  static HWY_INLINE void apply(const Floats* y, Floats* to) {
    to[0] = y[0];
    at_both_signs(plus(y[0], kA2, y[2]), kA, plus(y[1], kA2, y[3]), to + 1);
    at_both_signs(plus(y[0], kB2, y[2]), kB, plus(y[1], kB2, y[3]), to + 3);
    to[5] = y[3];
  }
};

struct FilterTransform {
  static constexpr int kFrom = 3, kTo = 6;
  static HWY_INLINE void apply(const Floats* g, Floats* to) {
    to[0] = times(kScale0, g[0]);
    at_both_signs(times(kScaleA, plus(g[0], kA2, g[2])), kScaleA * kA, g[1], to + 1);
    at_both_signs(times(kScaleB, plus(g[0], kB2, g[2])), kScaleB * kB, g[1], to + 3);
    to[5] = g[2];
  }
};

struct FilterGradientTransform {
  static constexpr int kFrom = 6, kTo = 3;
  static HWY_INLINE void apply(const Floats* u, Floats* to) {
    const Floats even_a = times(kScaleA, hn::Add(u[1], u[2]));
    const Floats even_b = times(kScaleB, hn::Add(u[3], u[4]));
    to[0] = plus(hn::Add(even_a, even_b), kScale0, u[0]);
    to[1] = plus(times(kScaleA * kA, hn::Sub(u[1], u[2])), kScaleB * kB, hn::Sub(u[3], u[4]));
    to[2] = plus(plus(u[5], kA2, even_a), kB2, even_b);
  }
};

struct PointReader {
  HWY_INLINE Floats operator()(int i, int j) const {
    return load(points.data + (6 * i + j) * points.step);
  }
  winograd::Points points;
};

struct PointWriter {
  HWY_INLINE void operator()(int i, int j, Floats v) const {
    store(v, points.data + (6 * i + j) * points.step);
  }
  winograd::Points points;
};

// Transforms the rows of the square read(i, j), then its columns, and calls write(i, j, value).
template <class Transform, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  Floats rows[Transform::kFrom][Transform::kTo];
  Floats from[Transform::kFrom];
  for (int i = 0; i < Transform::kFrom; ++i) {
#pragma GCC unroll 6
    for (int j = 0; j < Transform::kFrom; ++j) from[j] = read(i, j);
    Transform::apply(from, rows[i]);
  }
  for (int j = 0; j < Transform::kTo; ++j) {
    Floats to[Transform::kTo];
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kFrom; ++i) from[i] = rows[i][j];
    Transform::apply(from, to);
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kTo; ++i) write(i, j, to[i]);
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
