#include "kernels/attention/softmax.h"

#include <cmath>
#include <limits>

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

using tiled::Extent;
using tiled::kBand;
using tiled::kQueryTile;

template <class T>
struct Columns {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr int64_t kStep = hn::MaxLanes(kTag);
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  static HWY_INLINE Vector all(T value) { return hn::Set(kTag, value); }
  static HWY_INLINE Vector get(const T* from) { return hn::LoadU(kTag, from); }
  static HWY_INLINE void put(Vector v, T* to) { hn::StoreU(v, kTag, to); }

  static HWY_INLINE Vector exponential(Vector x) {
    if constexpr (std::is_same_v<T, float>) {
      // Weights under 2e-22 become zero. Their gradients would be subnormal, and some CPUs
      // multiply those a hundred times slower.
      return vexp(hn::IfThenElse(hn::Lt(x, all(-50)), all(kHidden), x));
    } else {
      T lanes[kStep];
      put(x, lanes);
      for (T& lane : lanes) lane = std::exp(lane);
      return get(lanes);
    }
  }

  static void scale_columns(Extent extent, const T* factors, T* tile) {
    for (int64_t j = 0; j < extent.columns; j += kStep) {
      const Vector factor = get(factors + j);
      for (int64_t at = j; at < extent.rows * kQueryTile; at += kQueryTile) {
        put(hn::Mul(get(tile + at), factor), tile + at);
      }
    }
  }

  static void dot_columns(Extent extent, const T* a, const T* b, T* dots) {
    for (int64_t j = 0; j < extent.columns; j += kStep) {
      Vector sum = all(0);
      for (int64_t at = j; at < extent.rows * kQueryTile; at += kQueryTile) {
        sum = hn::MulAdd(get(a + at), get(b + at), sum);
      }
      put(sum, dots + j);
    }
  }

  static bool prepare_mask(Extent extent, bool is_bool, T* mask) {
    auto hidden = hn::Eq(all(0), all(0));
    for (int64_t j = 0; j < extent.columns; j += kStep) {
      for (int64_t at = j; at < extent.rows * kQueryTile; at += kQueryTile) {
        Vector term = get(mask + at);
        if (is_bool) term = hn::IfThenElseZero(hn::Eq(term, all(0)), all(kHidden));
        put(term, mask + at);
        hidden = hn::And(hidden, hn::Eq(term, all(kHidden)));
      }
    }
    return !hn::AllTrue(kTag, hidden);
  }

  static void hide(Extent extent, const tiled::Token* keys, const tiled::Band* bands, T* scores) {
    const int64_t count = extent.columns / kBand;
    tiled::Bounds bounds = bands[0];
    for (int64_t band = 1; band < count; ++band) bounds = bounds.joined(bands[band]);
    for (int64_t row = 0; row < extent.rows; ++row) {
      const tiled::Token key = keys[row];
      if (bounds.all_see(key)) continue;
      for (int64_t band = 0; band < count; ++band) {
        T* run = scores + row * kQueryTile + band * kBand;
#pragma omp simd simdlen(kBand)
        for (int64_t j = 0; j < kBand; ++j) {
          const T score = run[j];
          run[j] = bands[band].sees(j, key) ? score : kHidden;
        }
      }
    }
  }

  static void cap(Extent extent, T limit, T* scores) {
    for (T* row = scores; row < scores + extent.rows * kQueryTile; row += kQueryTile) {
      if constexpr (std::is_same_v<T, float>) {
        for (int64_t j = 0; j < extent.columns; j += kStep) {
          put(hn::Mul(all(limit), vtanh(hn::Mul(get(row + j), all(1 / limit)))), row + j);
        }
      } else {
        for (int64_t j = 0; j < extent.columns; ++j) row[j] = limit * std::tanh(row[j] / limit);
      }
    }
  }

  static HWY_INLINE Vector highest(const T* column, int64_t rows, Vector start) {
    Vector even = start;
    Vector odd = get(column + (rows - 1) * kQueryTile);
    for (int64_t row = 0; row + 1 < rows; row += 2) {
      even = hn::Max(even, get(column + row * kQueryTile));
      odd = hn::Max(odd, get(column + (row + 1) * kQueryTile));
    }
    return hn::Max(even, odd);
  }

  static void update_softmax(Extent extent, const T* kept, T* scores, T* maxima, T* sums,
                             T* shrink) {
    for (int64_t j = 0; j < extent.columns; j += kStep) {
      const Vector before = get(maxima + j);
      const Vector maximum = highest(scores + j, extent.rows, before);
      const Vector base = hn::IfThenZeroElse(hn::Eq(maximum, all(kHidden)), maximum);
      Vector sum = all(0);
      for (int64_t at = j; at < extent.rows * kQueryTile; at += kQueryTile) {
        const Vector weight = exponential(hn::Sub(get(scores + at), base));
        sum = hn::Add(sum, weight);
        put(kept == nullptr ? weight : hn::Mul(weight, get(kept + at)), scores + at);
      }
      const Vector factor = exponential(hn::Sub(before, base));
      put(factor, shrink + j);
      put(hn::MulAdd(get(sums + j), factor, sum), sums + j);
      put(maximum, maxima + j);
    }
  }

  static void differentiate(Extent extent, const T* kept, const T* lse, const T* dots, T scale,
                            T limit, T* scores, T* gradients) {
    const Vector inverse = all(limit == 0 ? 0 : 1 / limit);
    for (int64_t j = 0; j < extent.columns; j += kStep) {
      const Vector base = get(lse + j);
      const Vector dot = get(dots + j);
      for (int64_t at = j; at < extent.rows * kQueryTile; at += kQueryTile) {
        const Vector score = get(scores + at);
        const Vector weight = exponential(hn::Sub(score, base));
        Vector slope = all(scale);
        if (limit != 0) {
          // The bound keeps a hidden score's slope finite.
          const Vector tangent = hn::Max(hn::Mul(score, inverse), all(-1));
          slope = hn::Mul(slope, hn::NegMulAdd(tangent, tangent, all(1)));
        }
        const Vector factor = kept == nullptr ? all(1) : get(kept + at);
        const Vector centered = hn::MulSub(get(gradients + at), factor, dot);
        put(hn::Mul(weight, factor), scores + at);
        put(hn::Mul(hn::Mul(weight, slope), centered), gradients + at);
      }
    }
  }
};

}  // namespace

template <class T>
tiled::Steps<T> attention_steps() {
  using C = Columns<T>;
  return {C::scale_columns, C::dot_columns,    C::prepare_mask, C::hide,
          C::cap,           C::update_softmax, C::differentiate};
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels::tiled {

template <class T>
const Steps<T>& steps() {
  static const Steps<T> kChosen = WHERRY_SIMD(attention_steps<T>)();
  return kChosen;
}

template const Steps<float>& steps();
template const Steps<double>& steps();

}  // namespace wherry::kernels::tiled
#endif
