// The activations that need an exponential, each with its gradient.
#include "generated/kernels/activation.h"
#include "generated/kernels/activation_backward.h"
#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pointwise/activation_smooth.cpp"
#include <hwy/foreach_target.h>

#include "kernels/pointwise/formula-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {

inline constexpr double kRootHalf = std::numbers::sqrt2 / 2;
// The approximate GELU is x sigmoid(kLinear x + kCubic x^3), since 1 + tanh(u) = 2 sigmoid(2u).
inline constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kCubic = 0.044715 * kLinear;

template <class V>
HWY_INLINE V gelu(V x) {
  return 0.5 * x * erfc(x * -kRootHalf);
}

template <class V>
HWY_INLINE V gelu_backward(V dy, V x) {
  const V z = x * -kRootHalf;
  const V density = exp(-(z * z)) * (kRootHalf * std::numbers::inv_sqrtpi);
  return dy * (0.5 * erfc(z) + x * density);
}

template <class V>
HWY_INLINE V gelu_tanh(V x) {
  return x / (1 + exp(x * (-kLinear - kCubic * (x * x))));
}

template <class V>
HWY_INLINE V gelu_tanh_backward(V dy, V x) {
  const V s = sigmoid(x * (kLinear + kCubic * (x * x)));
  return dy * (s + x * s * (1 - s) * (kLinear + 3 * kCubic * (x * x)));
}

template <class V>
HWY_INLINE V silu(V x) {
  return x / (1 + exp(-x));
}

template <class V>
HWY_INLINE V silu_backward(V dy, V x) {
  const V s = sigmoid(x);
  return dy * s * (1 + x * (1 - s));
}

template <class V>
HWY_INLINE V swiglu(V gate, V up) {
  return silu(gate) * up;
}

template <class V>
HWY_INLINE Two<V> swiglu_backward(V grad, V gate, V up) {
  return {silu_backward(grad * up, gate), grad * (gate * sigmoid(gate))};
}

template <class V>
HWY_INLINE V mish(V x) {
  return x * tanh(log1p(exp(x)));
}

template <class V>
HWY_INLINE V mish_backward(V dy, V x) {
  const V t = tanh(log1p(exp(x)));
  return dy * (t + x * sigmoid(x) * (1 - t * t));
}

template <class V>
HWY_INLINE V log_sigmoid(V x) {
  return choose(x > 0, 0, x) - log1p(exp(-abs(x)));
}

template <class V>
HWY_INLINE V log_sigmoid_backward(V dy, V x) {
  return dy * sigmoid(-x);
}

template <class V>
HWY_INLINE V elu(V x, V alpha, V scale, V input_scale) {
  return scale * choose(x > 0, x, alpha * expm1(x * input_scale));
}

template <class V>
HWY_INLINE V elu_backward(V dy, V x, V alpha, V scale, V input_scale) {
  return dy * scale * choose(x > 0, 1, alpha * input_scale * exp(x * input_scale));
}

template <class V>
HWY_INLINE V softplus(V x, V beta, V threshold) {
  return choose(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
}

template <class V>
HWY_INLINE V softplus_backward(V dy, V x, V beta, V threshold) {
  const V z = x * beta;
  const V small = exp(-abs(z));
  return choose(z > threshold, dy, dy * choose(z > 0, 1, small) / (1 + small));
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void gelu(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, gelu), {out, x});
}

void gelu_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, gelu_backward), {out, dy, x});
}

void gelu_tanh(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, gelu_tanh), {out, x});
}

void gelu_tanh_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, gelu_tanh_backward), {out, dy, x});
}

void silu(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, silu), {out, x});
}

void silu_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, silu_backward), {out, dy, x});
}

void mish(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, mish), {out, x});
}

void mish_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, mish_backward), {out, dy, x});
}

void log_sigmoid(const Context& ctx, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, log_sigmoid), {out, x});
}

void log_sigmoid_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, log_sigmoid_backward), {out, dy, x});
}

void elu(const Context& ctx, const View& x, double alpha, double scale, double input_scale,
         const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, elu),
              {out, x, Number(alpha), Number(scale), Number(input_scale)});
}

void elu_backward(const Context& ctx, const View& dy, const View& x, double alpha, double scale,
                  double input_scale, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, elu_backward),
              {out, dy, x, Number(alpha), Number(scale), Number(input_scale)});
}

void softplus(const Context& ctx, const View& x, double beta, double threshold, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, softplus), {out, x, Number(beta), Number(threshold)});
}

void softplus_backward(const Context& ctx, const View& dy, const View& x, double beta,
                       double threshold, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, softplus_backward),
              {out, dy, x, Number(beta), Number(threshold)});
}

void swiglu(const Context& ctx, const View& gate, const View& up, const View& out) {
  elementwise(ctx, WHERRY_FORMULA(ctx, swiglu), {out, gate, up});
}

void swiglu_backward(const Context& ctx, const View& grad, const View& gate, const View& up,
                     const View& gate_grad, const View& up_grad) {
  elementwise(ctx, WHERRY_FORMULA(ctx, swiglu_backward), {gate_grad, up_grad, grad, gate, up});
}

}  // namespace wherry::kernels
#endif
