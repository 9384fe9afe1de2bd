#include "kernels/optim/update_blocks.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/optim/update_blocks.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// An average of zero gradients decays to a subnormal and stays there, and some CPUs take a hundred
// times as long over each.
HWY_INLINE double without_subnormals(double x) { return x; }
HWY_INLINE Floats without_subnormals(Floats x) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), splat(std::numeric_limits<float>::min())), x);
}

HWY_INLINE bool all_zero(double x) { return x == 0; }
HWY_INLINE bool all_zero(Floats x) { return hn::AllTrue(kFloats, hn::Eq(x, splat(0.F))); }

template <class T>
HWY_INLINE Pack<T> every(double value) {
  return splat(static_cast<T>(value));
}

template <class T>
HWY_INLINE Pack<T> gradient(const UpdateRule& rule, Pack<T> grad, Pack<T> param) {
  const auto scaled = grad * every<T>(rule.grad_scale);
  return rule.decay == 0 ? scaled : pack_fma(param, every<T>(rule.decay), scaled);
}

template <class T>
void descend(const UpdateRule& given, UpdateBlock<T> b) {
  const UpdateRule rule = given;  // A copy cannot alias the outputs, so it stays in registers.
  for_packs<T>(b.n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    const auto param = load(b.from[0] + i, k);
    auto step = gradient<T>(rule, load(b.grad + i, k), param);
    if (b.from[1] != nullptr) {
      const auto velocity = without_subnormals(
          pack_fma(step, every<T>(rule.taken), load(b.from[1] + i, k) * every<T>(rule.kept)));
      store(velocity, b.to[1] + i, k);
      step = rule.nesterov ? pack_fma(velocity, every<T>(rule.kept), step) : velocity;
    }
    store(pack_fma(step, every<T>(-rule.rate), param), b.to[0] + i, k);
  });
}

template <class T>
void adam(const UpdateRule& given, UpdateBlock<T> b) {
  const UpdateRule rule = given;
  // What never had a gradient, like most rows of an embedding, is then neither read nor written.
  const bool zeros_stay = b.from[0] == b.to[0] && b.from[1] == b.to[1] && b.from[2] == b.to[2] &&
                          b.from[3] == nullptr && rule.decay == 0 && rule.shrink == 1 &&
                          static_cast<T>(rule.eps) > 0 &&
                          std::isfinite(rule.grad_scale * rule.rate * rule.correction);
  for_packs<T>(b.n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    auto grad = load(b.grad + i, k);
    auto average = load(b.from[1] + i, k);
    auto square = load(b.from[2] + i, k);
    if (zeros_stay && all_zero(square) && all_zero(average) && all_zero(grad)) return;
    const auto param = load(b.from[0] + i, k);
    grad = gradient<T>(rule, grad, param);
    average = without_subnormals(pack_fma(grad - average, every<T>(rule.taken), average));
    square = pack_fma(grad * every<T>(1 - rule.beta2), grad, square * every<T>(rule.beta2));
    store(average, b.to[1] + i, k);
    store(square, b.to[2] + i, k);
    if (b.from[3] != nullptr) {
      square = pack_max(load(b.from[3] + i, k), square);
      store(square, b.to[3] + i, k);
    }
    const auto divisor = pack_fma(pack_sqrt(square), every<T>(rule.correction), every<T>(rule.eps));
    store(pack_fma(average / divisor, every<T>(-rule.rate), param * every<T>(rule.shrink)),
          b.to[0] + i, k);
  });
}

}  // namespace

template <class T>
UpdateLoops<T> update_table() {
  return {descend<T>, adam<T>};
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

template <class T>
UpdateLoops<T> update_loops() {
  return WHERRY_SIMD(update_table<T>)();
}

template UpdateLoops<float> update_loops();
template UpdateLoops<double> update_loops();

}  // namespace wherry::kernels
#endif
