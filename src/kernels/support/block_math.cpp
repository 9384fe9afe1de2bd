#include "kernels/support/block_math.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/support/block_math.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

template <class T>
T block_sum(const T* x, int64_t n) {
  return sum_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED { return load(x + i, k); });
}

template <class T>
T block_dot(const T* a, const T* b, int64_t n) {
  return sum_packs<T>(
      n, [&](int64_t i, int64_t k) WHERRY_PACKED { return load(a + i, k) * load(b + i, k); });
}

template <class T>
T block_squares(const T* x, T center, int64_t n) {
  return sum_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    const auto distance = load(x + i, k) - splat(center);
    return distance * distance;
  });
}

double block_max(const double* x, double sign, int64_t n) {
  double best = -HUGE_VAL;
  for (int64_t i = 0; i < n && !std::isnan(best); ++i) best = pack_max(best, sign * x[i]);
  return best;
}

float block_max(const float* x, float sign, int64_t n) {
  Floats even = splat(-HUGE_VALF), odd = even;
  auto nans = hn::FirstN(kFloats, 0);
  const auto next = [&](int64_t i, int64_t k) WHERRY_PACKED {
    const Floats v = load(x + i, k);
    nans = hn::Or(nans, hn::IsNaN(v));
    return keep_first(v * splat(sign), k, -HUGE_VALF);
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= n; i += 2 * kLanes) {
    even = hn::Max(even, next(i, kLanes));
    odd = hn::Max(odd, next(i + kLanes, kLanes));
  }
  for (; i < n; i += kLanes) even = hn::Max(even, next(i, n - i));
  return hn::AllFalse(kFloats, nans) ? max_lanes(hn::Max(even, odd)) : NAN;
}

// Such a term cannot change a sum that holds exp(0), and some CPUs are slow to make it subnormal.
HWY_INLINE Floats without_tiny(Floats x) {
  return hn::IfThenElse(hn::Lt(x, splat(-80.F)), splat(-HUGE_VALF), x);
}
HWY_INLINE double without_tiny(double x) { return x; }

template <class T>
T block_exp(const T* x, T shift, T scale, T* out, int64_t n) {
  Pack<T> total = splat(T{});
  for_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    // Memory would otherwise idle during the arithmetic, and stall the next block.
    __builtin_prefetch(x + i + kLaneBlock);
    const auto power = load(x + i, k) - splat(shift);
    const auto term = vexp(out == nullptr ? without_tiny(power) : power);
    total += keep_first(term, k, 0);
    if (out != nullptr) store(term * splat(scale), out + i, k);
  });
  return sum_lanes(total);
}

template <class T>
void block_affine(const T* x, T shift, T scale, T offset, T* out, int64_t n) {
  for_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    store((load(x + i, k) - splat(shift)) * splat(scale) + splat(offset), out + i, k);
  });
}

template <class T>
void block_add(const T* a, const T* b, T scale, T* out, int64_t n) {
  for_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    store(load(a + i, k) + splat(scale) * load(b + i, k), out + i, k);
  });
}

template <class T>
void block_multiply(const T* a, T shift, const T* b, T* out, int64_t n) {
  for_packs<T>(n, [&](int64_t i, int64_t k) WHERRY_PACKED {
    store((load(a + i, k) - splat(shift)) * load(b + i, k), out + i, k);
  });
}

template <class T>
void block_accumulate(const T* x, double* totals, int64_t n) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    const hn::ScalableTag<double> wide;
    const hn::Rebind<float, decltype(wide)> narrow;
    for (constexpr int64_t kSize = hn::MaxLanes(wide); i + kSize <= n; i += kSize) {
      const auto terms = hn::PromoteTo(wide, hn::LoadU(narrow, x + i));
      hn::StoreU(hn::LoadU(wide, totals + i) + terms, wide, totals + i);
    }
  }
  for (; i < n; ++i) totals[i] += x[i];
}

}  // namespace

template <class T>
BlockMath<T> block_loops() {
  return {block_sum<T>,    block_dot<T>, block_squares<T>,  block_max,          block_exp<T>,
          block_affine<T>, block_add<T>, block_multiply<T>, block_accumulate<T>};
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

template <class T>
const BlockMath<T>& block_math() {
  static const BlockMath<T> kLoops = WHERRY_SIMD(block_loops<T>)();
  return kLoops;
}

template <class T>
ExpSum exp_sum(const Lane& x, int64_t length) {
  const BlockMath<T>& math = block_math<T>();
  LaneBuffer<T> buffer;
  ExpSum result{-HUGE_VAL, 0};
  for_lane_blocks(length, [&](int64_t first, int64_t count) {
    const T* values = x.read(first, count, buffer);
    const T top = math.max(values, 1, count);
    if (top == -HUGE_VAL) return;
    if (!(top <= result.top)) {
      result = {top, result.sum == 0 ? 0 : result.sum * std::exp(result.top - top)};
    }
    result.sum += math.exp(values, static_cast<T>(result.top), 1, nullptr, count);
  });
  return result;
}

template const BlockMath<float>& block_math();
template const BlockMath<double>& block_math();
template ExpSum exp_sum<float>(const Lane&, int64_t);
template ExpSum exp_sum<double>(const Lane&, int64_t);

}  // namespace wherry::kernels
#endif
