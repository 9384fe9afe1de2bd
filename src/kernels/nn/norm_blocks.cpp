#include "kernels/nn/norm_blocks.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nn/norm_blocks.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE Pack<T> normalized(const NormBlock<T>& b, int64_t i, int64_t k) {
  return (load(b.x + i, k) - splat(b.mean)) * splat(b.rstd);
}

template <class T>
HWY_INLINE Pack<T> weighted(const NormBlock<T>& b, Pack<T> v, int64_t i, int64_t k) {
  return b.weight == nullptr ? v : v * load(b.weight + i, k);
}

template <class T>
void norm_forward(NormBlock<T> b, const T* bias, T* out) {
  for_packs<T>(b.n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    __builtin_prefetch(b.x + b.n + i);  // The first pass over the next row would wait for it.
    const auto scaled = weighted(b, normalized(b, i, k), i, k);
    store(bias == nullptr ? scaled : scaled + load(bias + i, k), out + i, k);
  });
}

template <class T>
std::array<T, 2> norm_sums(NormBlock<T> b, const T* grad, T* dweight, T* dbias) {
  Pack<T> plain = splat(T{}), products = plain;
  for_packs<T>(b.n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    const auto g = load(grad + i, k);
    const auto y = keep_first(normalized(b, i, k), k, 0);
    const auto h = weighted(b, g, i, k);
    plain += h;
    products += h * y;
    if (dweight != nullptr) store(load(dweight + i, k) + g * y, dweight + i, k);
    if (dbias != nullptr) store(load(dbias + i, k) + g, dbias + i, k);
  });
  return {sum_lanes(plain), sum_lanes(products)};
}

template <class T>
void norm_input_gradient(NormBlock<T> b, const T* grad, T offset, T slope, T* dx) {
  for_packs<T>(b.n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    __builtin_prefetch(b.x + b.n + i);
    __builtin_prefetch(grad + b.n + i);
    const auto h = weighted(b, load(grad + i, k), i, k);
    store((h - splat(offset) - normalized(b, i, k) * splat(slope)) * splat(b.rstd), dx + i, k);
  });
}

}  // namespace

template <class T>
NormLoops<T> norm_table() {
  return {norm_forward<T>, norm_sums<T>, norm_input_gradient<T>};
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

template <class T>
NormLoops<T> norm_loops() {
  return WHERRY_SIMD(norm_table<T>)();
}

template NormLoops<float> norm_loops();
template NormLoops<double> norm_loops();

}  // namespace wherry::kernels
#endif
