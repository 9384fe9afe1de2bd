// Group normalization. A thread finishes one group before it starts the next, so the second pass
// over a group finds it in the cache.
#include "generated/kernels/group_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/support/block_math.h"
#include "kernels/support/isa.h"
#include "kernels/support/parallel.h"
#include "kernels/support/scratch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nn/group_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// Sums are kept in T over this many elements, which fit in the first cache; then in double.
constexpr int64_t kRun = 2048;

struct Group {
  Group(const View& x, int64_t groups, int64_t index)
      : channels(x.shape[1] / groups),
        plane(x.shape.from(2).product()),
        size(channels * plane),
        first_channel(index % groups * channels),
        start(index * size) {}

  template <class T>
  T of_channel(const View& values, int64_t channel, T absent) const {
    return values ? values.as<T>()[first_channel + channel] : absent;
  }

  int64_t channels, plane, size, first_channel, start;
};

template <class T>
void normalize_group(const View& input, const View& weight, const View& bias, double eps,
                     const View& out, const View& means, const View& rstds, int64_t index) {
  const Group group(input, means.shape[1], index);
  const T* x = input.as<T>() + group.start;
  const BlockMath<T>& math = block_math<T>();
  double mean = 0;
  double squares = 0;
  for (int64_t done = 0; done < group.size; done += kRun) {
    const int64_t count = std::min(kRun, group.size - done);
    const T center = math.sum(x + done, count) / static_cast<T>(count);
    const double share = static_cast<double>(count) / static_cast<double>(done + count);
    const double moved = center - mean;
    squares +=
        math.squares(x + done, center, count) + moved * moved * share * static_cast<double>(done);
    mean += moved * share;
  }
  const T center = means.as<T>()[index] = static_cast<T>(mean);
  const T rstd = rstds.as<T>()[index] =
      static_cast<T>(1 / std::sqrt(squares / static_cast<double>(group.size) + eps));
  T* y = out.as<T>() + group.start;
  for (int64_t c = 0; c < group.channels; ++c, x += group.plane, y += group.plane) {
    const T scale = rstd * group.of_channel<T>(weight, c, 1);
    const T shift = group.of_channel<T>(bias, c, 0);
    for_packs<T>(group.plane, [&](int64_t i, int64_t n) WHERRY_PACKED {
      const auto centered = load(x + i, n) - splat(center);
      store(pack_fma(centered, splat(scale), splat(shift)), y + i, n);
    });
  }
}

// `sums` gets two numbers for each channel: its part of dweight, and of dbias.
template <class T>
void differentiate_group(const View& gradient, const View& input, const View& weight,
                         const View& means, const View& rstds, const View& result, double* sums,
                         int64_t index) {
  const Group group(input, means.shape[1], index);
  const T* x = input.as<T>() + group.start;
  const T* grad = gradient.as<T>() + group.start;
  const T center = means.as<T>()[index];
  const T rstd = rstds.as<T>()[index];
  double along = 0;
  double total = 0;
  sums += 2 * index * group.channels;
  for (int64_t c = 0; c < group.channels; ++c, sums += 2) {
    sums[0] = sums[1] = 0;
    const int64_t stop = (c + 1) * group.plane;
    for (int64_t begin = c * group.plane; begin < stop; begin += kRun) {
      Pack<T> products = splat(T{}), plain = products;
      for_packs<T>(std::min(kRun, stop - begin), [&](int64_t i, int64_t n) WHERRY_PACKED {
        const auto g = load(grad + begin + i, n);
        products = pack_fma(g, load(x + begin + i, n) - splat(center), products);
        plain += g;
      });
      sums[0] += sum_lanes(products) * rstd;
      sums[1] += sum_lanes(plain);
    }
    along += sums[0] * group.of_channel<T>(weight, c, 1);
    total += sums[1] * group.of_channel<T>(weight, c, 1);
  }
  if (!result) return;
  const auto slope = static_cast<T>(along * rstd * rstd / static_cast<double>(group.size));
  const auto offset = static_cast<T>(total * rstd / static_cast<double>(group.size));
  T* dx = result.as<T>() + group.start;
  for (int64_t c = 0; c < group.channels; ++c) {
    const T scale = rstd * group.of_channel<T>(weight, c, 1);
    const int64_t first = c * group.plane;
    for_packs<T>(group.plane, [&](int64_t i, int64_t n) WHERRY_PACKED {
      const auto moved =
          pack_fma(load(x + first + i, n) - splat(center), splat(-slope), splat(-offset));
      store(pack_fma(load(grad + first + i, n), splat(scale), moved), dx + first + i, n);
    });
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "kernels/support/convert.h"

namespace wherry::kernels {
namespace {

template <class Body>
void for_each_group(const Context& ctx, const View& x, const View& mean, const Body& body) {
  const int64_t size = x.shape.from(1).product() / mean.shape[1];
  parallel_for(ctx, mean.numel(), grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

}  // namespace

void group_norm(const Context& ctx, const View& x, const View& weight, const View& bias,
                int64_t /*groups*/, double eps, const View& out, const View& mean,
                const View& rstd) {
  const auto loop = ctx.dtype == DType::Float64 ? WHERRY_SIMD(normalize_group<double>)
                                                : WHERRY_SIMD(normalize_group<float>);
  for_each_group(ctx, x, mean,
                 [&](int64_t index) { loop(x, weight, bias, eps, out, mean, rstd, index); });
}

int64_t group_norm_backward_scratch(const Context& /*ctx*/, const View& /*grad*/, const View& x,
                                    const View& /*weight*/, const View& /*mean*/,
                                    const View& /*rstd*/, bool /*need_x*/, bool /*need_weight*/,
                                    bool /*need_bias*/, const View& /*dx*/, const View& /*dweight*/,
                                    const View& /*dbias*/) {
  return Scratch::bytes_of<double>(2 * x.shape[0] * x.shape[1]);
}

void group_norm_backward(const Context& ctx, const View& grad, const View& x, const View& weight,
                         const View& mean, const View& rstd, bool /*need_x*/, bool /*need_weight*/,
                         bool /*need_bias*/, const View& dx, const View& dweight,
                         const View& dbias) {
  const auto loop = ctx.dtype == DType::Float64 ? WHERRY_SIMD(differentiate_group<double>)
                                                : WHERRY_SIMD(differentiate_group<float>);
  const int64_t batch = x.shape[0];
  const int64_t row = 2 * x.shape[1];
  double* sums = Scratch(ctx).take<double>(batch * row);
  for_each_group(ctx, x, mean,
                 [&](int64_t index) { loop(grad, x, weight, mean, rstd, dx, sums, index); });
  for (int64_t image = 1; (dweight || dbias) && image < batch; ++image) {
    block_math<double>().add(sums, sums + image * row, 1, sums, row);
  }
  const double zero = 0;
  const auto store = [&](const View& to, int64_t first) {
    if (!to) return;
    convert(batch == 0 ? &zero : sums + first, DType::Float64, batch == 0 ? 0 : 2, to.data,
            to.dtype, 1, x.shape[1]);
  };
  store(dweight, 0);
  store(dbias, 1);
}

}  // namespace wherry::kernels
#endif
