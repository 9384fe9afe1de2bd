// Makes an elementwise kernel from one formula, which serves vectors of float32 and single doubles:
//
//   template <class V>
//   HWY_INLINE V silu(V x) { return x * sigmoid(x); }  // In HWY_NAMESPACE; see isa.h.
//   ...
//   elementwise(ctx, WHERRY_FORMULA(ctx, silu), {out, x});
//
// A formula for two outputs returns Two<V>.

// Highway includes this file once for each target.
#if defined(WHERRY_KERNELS_FORMULA_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WHERRY_KERNELS_FORMULA_INL_H
#undef WHERRY_KERNELS_FORMULA_INL_H
#else
#define WHERRY_KERNELS_FORMULA_INL_H
#endif

#include <cmath>
#include <utility>

#include "kernels/pointwise/elementwise.h"
#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

// A vector that mixes with numbers, as a double does.
struct Wide {
  Floats lanes;
  HWY_INLINE Wide(Floats v) : lanes(v) {}
  HWY_INLINE Wide(double value) : lanes(splat(static_cast<float>(value))) {}
};
using WideTruth = hn::Mask<FloatTag>;

HWY_INLINE Wide operator+(Wide a, Wide b) { return hn::Add(a.lanes, b.lanes); }
HWY_INLINE Wide operator-(Wide a, Wide b) { return hn::Sub(a.lanes, b.lanes); }
HWY_INLINE Wide operator*(Wide a, Wide b) { return hn::Mul(a.lanes, b.lanes); }
HWY_INLINE Wide operator/(Wide a, Wide b) { return hn::Div(a.lanes, b.lanes); }
HWY_INLINE Wide operator-(Wide x) { return hn::Neg(x.lanes); }
HWY_INLINE WideTruth operator>(Wide a, Wide b) { return hn::Gt(a.lanes, b.lanes); }

HWY_INLINE Wide choose(WideTruth first, Wide a, Wide b) {
  return hn::IfThenElse(first, a.lanes, b.lanes);
}
HWY_INLINE Wide abs(Wide x) { return hn::Abs(x.lanes); }
HWY_INLINE Wide exp(Wide x) { return vexp(x.lanes); }
HWY_INLINE Wide expm1(Wide x) { return vexpm1(x.lanes); }
HWY_INLINE Wide log(Wide x) { return vlog(x.lanes); }
HWY_INLINE Wide log1p(Wide x) { return vlog1p(x.lanes); }
HWY_INLINE Wide tanh(Wide x) { return vtanh(x.lanes); }
HWY_INLINE Wide erf(Wide x) { return verf(x.lanes); }
HWY_INLINE Wide erfc(Wide x) { return verfc(x.lanes); }

HWY_INLINE double choose(bool first, double a, double b) { return first ? a : b; }
using std::abs, std::exp, std::expm1, std::log, std::log1p, std::tanh, std::erf, std::erfc;

template <class V>
HWY_INLINE V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

template <class V>
struct Two {
  V first;
  V second;
};

namespace formula {

HWY_INLINE Wide read(const float* from, int64_t count) { return load(from, count); }
HWY_INLINE double read(const double* from, int64_t) { return *from; }
HWY_INLINE void write(Wide v, float* to, int64_t count) { store(v.lanes, to, count); }
HWY_INLINE void write(double v, double* to, int64_t) { *to = v; }

template <auto kFormula, class Signature = decltype(kFormula)>
struct Rows;

template <auto kFormula, class Result, class V, class... Rest>
struct Rows<kFormula, Result (*)(V, Rest...)> {
  static constexpr bool kSingle = std::is_same_v<V, double>;
  static constexpr int kOutputs = std::is_same_v<Result, V> ? 1 : 2;
  static constexpr int kInputs = 1 + sizeof...(Rest);
  using T = std::conditional_t<kSingle, double, float>;

  template <class... In>
  static HWY_INLINE void step(int64_t i, int64_t count, T* first, T* second, const In*... in) {
    const Result result = kFormula(read(in + i, count)...);
    if constexpr (kOutputs == 1) {
      write(result, first + i, count);
    } else {
      write(result.first, first + i, count);
      write(result.second, second + i, count);
    }
  }

  template <class... Pointers>
  static HWY_INLINE void steps(int64_t count, Pointers... blocks) {
    constexpr int64_t kStep = kSingle ? 1 : kLanes;
    int64_t i = 0;
    for (; i + kStep <= count; i += kStep) step(i, kStep, blocks...);
    if (kStep > 1 && i < count) step(i, count - i, blocks...);
  }

  template <size_t... kIndex>
  static HWY_INLINE void unpack(void* const* blocks, int64_t count,
                                std::index_sequence<kIndex...>) {
    steps(count, static_cast<T*>(blocks[0]), static_cast<T*>(blocks[kOutputs - 1]),
          static_cast<const T*>(blocks[kOutputs + kIndex])...);
  }

  static void row(void* const* blocks, int64_t count) {
    unpack(blocks, count, std::make_index_sequence<kInputs>());
  }

  static Loop loop() {
    const DType type = kSingle ? DType::Float64 : DType::Float32;
    return {&row, type, type, kSingle ? 16 : 3, kOutputs};
  }
};

}  // namespace formula
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#ifndef WHERRY_FORMULA
#define WHERRY_STATIC_FORMULA(name, V) \
  HWY_STATIC_DISPATCH(formula)::Rows < &HWY_STATIC_DISPATCH(name) < V >> ::loop
#define WHERRY_FORMULA(ctx, name)                                                   \
  ((ctx).dtype == DType::Float64                                                    \
       ? WHERRY_STATIC_FORMULA(name, double)()                                      \
       : for_isa(HWY_CHOOSE_AVX3(formula::Rows<&N_AVX3::name<N_AVX3::Wide>>::loop), \
                 HWY_CHOOSE_AVX2(formula::Rows<&N_AVX2::name<N_AVX2::Wide>>::loop), \
                 &WHERRY_STATIC_FORMULA(name, HWY_STATIC_DISPATCH(Wide)))())
#endif

#endif
