// Scans run in float64 or int64.
#include "generated/kernels/scan.h"

#include "kernels/support/combine.h"
#include "kernels/support/lane.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kScanCost = 4;

Lane reversed(Lane lane, int64_t length) {
  lane.data = lane.at(length - 1);
  lane.step = -lane.step;
  return lane;
}

template <class T, T (*Combine)(T, T), int Identity>
void scan_lane(const Lane& x, const Lane& out, int64_t length) {
  LaneBuffer<T> buffer;
  T total = Identity;
  for_lane_blocks(length, [&](int64_t first, int64_t n) {
    const T* values = x.read(first, n, buffer);
    T* result = out.place(first, buffer);
    for (int64_t i = 0; i < n; ++i) result[i] = total = Combine(total, values[i]);
    out.write(result, first, n);
  });
}

void scan(const Context& ctx, const View& x, int64_t dim, bool reverse, const View& out,
          void (*run)(const Lane&, const Lane&, int64_t)) {
  const int64_t length = lane_length(x, dim);
  LaneSet<2>({&x, &out}, dim, kScanCost).for_each(ctx, [&](const auto& lanes, int) {
    if (reverse) return run(reversed(lanes[0], length), reversed(lanes[1], length), length);
    run(lanes[0], lanes[1], length);
  });
}

template <class T>
void extremes_lane(const LaneSet<3>::Group& lanes, int64_t length, bool greatest) {
  LaneBuffer<T> buffer;
  T best = *lanes[0].read(0, 1, buffer);
  int64_t position = 0;
  for_lane_blocks(length, [&](int64_t first, int64_t n) {
    const T* values = lanes[0].read(first, n, buffer);
    T* result = lanes[1].place(first, buffer);
    for (int64_t i = 0; i < n; ++i) {
      if (combine::is_nan(values[i]) || (greatest ? values[i] >= best : values[i] <= best)) {
        best = values[i];
        position = first + i;
      }
      result[i] = best;
      lanes[2].set(first + i, position);
    }
    lanes[1].write(result, first, n);
  });
}

void running_extremes(const Context& ctx, const View& x, int64_t dim, bool greatest,
                      const View& values, const View& indices) {
  const auto run = is_floating(x.dtype) ? extremes_lane<double> : extremes_lane<int64_t>;
  LaneSet<3>({&x, &values, &indices}, dim, kScanCost).for_each(ctx, [&](const auto& lanes, int) {
    run(lanes, lane_length(x, dim), greatest);
  });
}

}  // namespace

void cumsum(const Context& ctx, const View& x, int64_t dim, bool reverse, const View& out) {
  scan(ctx, x, dim, reverse, out,
       is_floating(ctx.dtype) ? scan_lane<double, combine::plus, 0>
                              : scan_lane<int64_t, combine::plus, 0>);
}

void cumprod(const Context& ctx, const View& x, int64_t dim, const View& out) {
  scan(ctx, x, dim, false, out,
       is_floating(ctx.dtype) ? scan_lane<double, combine::times, 1>
                              : scan_lane<int64_t, combine::times, 1>);
}

// Element i's gradient is the product before it times tail[i] = grad[i] + x[i + 1] * tail[i + 1].
// Nothing is divided, so zeros need no care.
void cumprod_backward(const Context& ctx, const View& grad, const View& x, int64_t dim,
                      const View& out) {
  const int64_t length = lane_length(x, dim);
  LaneSet<3>({&grad, &x, &out}, dim, 4 * kScanCost).for_each(ctx, [&](const auto& lanes, int) {
    const auto& [grads, factors, result] = lanes;
    double tail = 0;
    for (int64_t i = length - 1; i >= 0; --i) {
      tail += grads.get(i);
      result.set(i, tail);
      tail *= factors.get(i);
    }
    double product = 1;
    for (int64_t i = 0; i < length; ++i) {
      result.set(i, result.get(i) * product);
      product *= factors.get(i);
    }
  });
}

void cummax(const Context& ctx, const View& x, int64_t dim, const View& values,
            const View& indices) {
  running_extremes(ctx, x, dim, true, values, indices);
}

void cummin(const Context& ctx, const View& x, int64_t dim, const View& values,
            const View& indices) {
  running_extremes(ctx, x, dim, false, values, indices);
}

}  // namespace wherry::kernels
