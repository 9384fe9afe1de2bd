// Batch normalization. A thread finishes one group of channels before it starts the next, so the
// second pass over a group finds it in the cache.
#include "generated/kernels/batch_norm.h"

#include <array>
#include <cmath>

#include "kernels/support/isa.h"
#include "kernels/support/parallel.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nn/batch_norm.cpp"
#include <hwy/foreach_target.h>

// The targets are chosen above.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidth = 256;
constexpr int64_t kSmallPlane = 64;
// Sums are kept in T over this many elements of a plane, or rows of a column; then in double.
constexpr int64_t kRun = 2048;
constexpr int64_t kRows = 64;

struct Sums {
  std::array<double, kWidth> first;
  std::array<double, kWidth> second;
};

// Some channels of x, seen as [outer][channels][inner]: one large plane to a row, or small
// planes side by side in up to kWidth columns. Coefficients are kept for each column.
struct Group {
  Group(const View& x, int64_t channel, int64_t end)
      : channels(x.shape[1]),
        inner(x.is_contiguous() ? x.shape.from(2).product() : 1),
        outer(x.numel() / channels / inner),
        first(channel),
        repeat(by_column() ? inner : 1),
        width(by_column() ? std::min(kWidth / inner, end - channel) : 1) {}

  bool by_column() const { return inner <= kSmallPlane; }
  template <class T>
  void set(T* coefficients, int64_t channel, double value) const {
    std::fill_n(coefficients + channel * repeat, repeat, static_cast<T>(value));
  }
  double count() const { return static_cast<double>(outer * inner); }
  int64_t start(int64_t row) const { return (row * channels + first) * inner; }

  int64_t channels, inner, outer, first, repeat, width;
};

// Each channel's sums of a and of a (x - center), where a is term(element, column).
template <class T, class Term>
HWY_INLINE void sum_channels(const Group& group, const T* x, const T* center, Term term,
                             Sums& sums) {
  std::fill_n(sums.first.begin(), group.width, 0.0);
  std::fill_n(sums.second.begin(), group.width, 0.0);
  for (int64_t row = 0; !group.by_column() && row < group.outer; ++row) {
    const int64_t stop = group.start(row) + group.inner;
    for (int64_t begin = group.start(row); begin < stop; begin += kRun) {
      const int64_t end = std::min(begin + kRun, stop);
      T first = 0;
      T second = 0;
#pragma omp simd reduction(+ : first, second)
      for (int64_t i = begin; i < end; ++i) {
        first += term(i, 0);
        second += term(i, 0) * (x[i] - center[0]);
      }
      sums.first[0] += first;
      sums.second[0] += second;
    }
  }
  for (int64_t begin = 0; group.by_column() && begin < group.outer; begin += kRows) {
    T first[kWidth] = {};
    T second[kWidth] = {};
    for (int64_t row = begin; row < std::min(begin + kRows, group.outer); ++row) {
      const int64_t i = group.start(row);
#pragma omp simd
      for (int64_t c = 0; c < group.width * group.inner; ++c) {
        first[c] += term(i + c, c);
        second[c] += term(i + c, c) * (x[i + c] - center[c]);
      }
    }
    for (int64_t c = 0; c < group.width; ++c) {
      for (int64_t column = c * group.inner; column < (c + 1) * group.inner; ++column) {
        sums.first[c] += first[column];
        sums.second[c] += second[column];
      }
    }
  }
}

// out[i] = value(i, column).
template <class T, class Value>
HWY_INLINE void map_channels(const Group& group, T* out, Value value) {
  for (int64_t row = group.outer - 1; row >= 0; --row) {  // The last rows are the freshest.
    const int64_t start = group.start(row);
    if (group.by_column()) {
#pragma omp simd
      for (int64_t c = 0; c < group.width * group.inner; ++c) out[start + c] = value(start + c, c);
    } else {
#pragma omp simd
      for (int64_t i = start; i < start + group.inner; ++i) out[i] = value(i, 0);
    }
  }
}

template <class T>
double element_or(const View& values, int64_t i, double absent) {
  return values ? values.as<T>()[i] : absent;
}

template <class T>
void normalize(const View& input, const View& weight, const View& bias, double eps, const View& out,
               const View& mean, const View& rstd, const View& variance, int64_t begin,
               int64_t end) {
  const T* x = input.as<T>();
  while (begin < end) {
    const Group group(input, begin, end);
    T center[kWidth], scale[kWidth], shift[kWidth];
    for (int64_t c = 0; c < group.width; ++c) group.set(center, c, x[(begin + c) * group.inner]);
    // One pass about a sample of the channel is accurate, unless that sample is an outlier.
    for (int pass = 0, passes = 1; pass < passes; ++pass) {
      Sums sums;
      sum_channels(group, x, center, [&](int64_t i, int64_t c) { return x[i] - center[c]; }, sums);
      for (int64_t c = 0; c < group.width; ++c) {
        const double offset = sums.first[c] / group.count();
        const double spread = std::max(sums.second[c] / group.count() - offset * offset, 0.0);
        if (offset * offset > 8 * spread) passes = 2;
        const double inverse = 1 / std::sqrt(spread + eps);
        group.set(center, c, center[c * group.repeat] + offset);
        mean.as<T>()[begin + c] = center[c * group.repeat];
        rstd.as<T>()[begin + c] = static_cast<T>(inverse);
        variance.as<T>()[begin + c] = static_cast<T>(spread * group.count() / (group.count() - 1));
        group.set(scale, c, inverse * element_or<T>(weight, begin + c, 1));
        group.set(shift, c, element_or<T>(bias, begin + c, 0));
      }
    }
    map_channels(group, out.as<T>(),
                 [&](int64_t i, int64_t c) { return (x[i] - center[c]) * scale[c] + shift[c]; });
    begin += group.width;
  }
}

template <class T>
void differentiate(const View& gradient, const View& input, const View& weight, const View& mean,
                   const View& rstd, const View& dx, const View& dweight, const View& dbias,
                   int64_t begin, int64_t end) {
  const T* x = input.as<T>();
  const T* grad = gradient.as<T>();
  while (begin < end) {
    const Group group(input, begin, end);
    T center[kWidth], average[kWidth], slope[kWidth], scale[kWidth];
    for (int64_t c = 0; c < group.width; ++c) group.set(center, c, mean.as<T>()[begin + c]);
    Sums sums;
    sum_channels(group, x, center, [&](int64_t i, int64_t) { return grad[i]; }, sums);
    for (int64_t c = 0; c < group.width; ++c) {
      const double inverse = rstd.as<T>()[begin + c];
      if (dweight) dweight.as<T>()[begin + c] = static_cast<T>(sums.second[c] * inverse);
      if (dbias) dbias.as<T>()[begin + c] = static_cast<T>(sums.first[c]);
      group.set(average, c, sums.first[c] / group.count());
      group.set(slope, c, sums.second[c] * inverse * inverse / group.count());
      group.set(scale, c, inverse * element_or<T>(weight, begin + c, 1));
    }
    if (dx) {
      map_channels(group, dx.as<T>(), [&](int64_t i, int64_t c) {
        return (grad[i] - average[c] - (x[i] - center[c]) * slope[c]) * scale[c];
      });
    }
    begin += group.width;
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

int64_t channel_grain(const View& x) {
  const bool side_by_side = !x.is_contiguous() || x.shape.from(2).product() == 1;
  return std::max<int64_t>(grain_for(x.numel() / x.shape[1]), side_by_side ? 16 : 1);
}

}  // namespace

void batch_norm(const Context& ctx, const View& x, const View& weight, const View& bias, double eps,
                const View& out, const View& mean, const View& rstd, const View& variance) {
  const auto loop =
      ctx.dtype == DType::Float64 ? WHERRY_SIMD(normalize<double>) : WHERRY_SIMD(normalize<float>);
  parallel_parts(ctx, x.shape[1], channel_grain(x), [&](int, int64_t begin, int64_t end) {
    loop(x, weight, bias, eps, out, mean, rstd, variance, begin, end);
  });
}

void batch_norm_backward(const Context& ctx, const View& grad, const View& x, const View& weight,
                         const View& mean, const View& rstd, bool /*need_x*/, bool /*need_weight*/,
                         bool /*need_bias*/, const View& dx, const View& dweight,
                         const View& dbias) {
  const auto loop = ctx.dtype == DType::Float64 ? WHERRY_SIMD(differentiate<double>)
                                                : WHERRY_SIMD(differentiate<float>);
  parallel_parts(ctx, x.shape[1], channel_grain(x), [&](int, int64_t begin, int64_t end) {
    loop(grad, x, weight, mean, rstd, dx, dweight, dbias, begin, end);
  });
}

}  // namespace wherry::kernels
#endif
