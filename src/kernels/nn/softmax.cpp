#include "generated/kernels/softmax.h"

#include <cmath>

#include "kernels/support/block_math.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kCost = 8;

template <class T>
void softmax_lane(const Lane& x, const Lane& out, int64_t length, bool logarithm) {
  const BlockMath<T>& math = block_math<T>();
  LaneBuffer<T> buffer;
  if (!logarithm && length <= kLaneBlock) {  // The exponentials can be kept, and computed once.
    const T* values = x.read(0, length, buffer);
    T* result = out.place(0, buffer);
    const T total = math.exp(values, math.max(values, 1, length), 1, result, length);
    math.affine(result, 0, 1 / total, 0, result, length);
    return out.write(result, 0, length);
  }
  const ExpSum total = exp_sum<T>(x, length);
  const auto top = static_cast<T>(total.top);
  const auto adjustment = static_cast<T>(logarithm ? -std::log(total.sum) : 1 / total.sum);
  for_lane_blocks(length, [&](int64_t first, int64_t count) {
    const T* values = x.read(first, count, buffer);
    T* result = out.place(first, buffer);
    if (logarithm) {
      math.affine(values, top, 1, adjustment, result, count);
    } else {
      math.exp(values, top, adjustment, result, count);
    }
    out.write(result, first, count);
  });
}

template <class T>
void gradient_lane(const Lane& grad, const Lane& y, const Lane& out, int64_t length,
                   bool logarithm) {
  const BlockMath<T>& math = block_math<T>();
  LaneBuffer<T> grad_buffer, y_buffer;
  double total = 0;
  for_lane_blocks(length, [&](int64_t first, int64_t count) {
    const T* g = grad.read(first, count, grad_buffer);
    total += logarithm ? math.sum(g, count) : math.dot(g, y.read(first, count, y_buffer), count);
  });
  for_lane_blocks(length, [&](int64_t first, int64_t count) {
    const T* g = grad.read(first, count, grad_buffer);
    const T* values = y.read(first, count, y_buffer);
    T* result = out.place(first, grad_buffer);
    if (logarithm) {
      math.exp(values, 0, 1, y_buffer.data(), count);
      math.add(g, y_buffer.data(), static_cast<T>(-total), result, count);
    } else {
      math.multiply(g, static_cast<T>(total), values, result, count);
    }
    out.write(result, first, count);
  });
}

void forward(const Context& ctx, const View& x, int64_t dim, bool logarithm, const View& out) {
  const auto run = ctx.dtype == DType::Float64 ? softmax_lane<double> : softmax_lane<float>;
  LaneSet<2>({&x, &out}, dim, kCost).for_each(ctx, [&](const LaneSet<2>::Group& lanes, int) {
    run(lanes[0], lanes[1], lane_length(x, dim), logarithm);
  });
}

void backward(const Context& ctx, const View& grad, const View& result, int64_t dim, bool logarithm,
              const View& out) {
  const auto run = ctx.dtype == DType::Float64 ? gradient_lane<double> : gradient_lane<float>;
  const LaneSet<3> set({&grad, &result, &out}, dim, kCost / 2);
  set.for_each(ctx, [&](const LaneSet<3>::Group& lanes, int) {
    run(lanes[0], lanes[1], lanes[2], lane_length(grad, dim), logarithm);
  });
}

}  // namespace

void softmax(const Context& ctx, const View& x, int64_t dim, const View& out) {
  forward(ctx, x, dim, false, out);
}

void log_softmax(const Context& ctx, const View& x, int64_t dim, const View& out) {
  forward(ctx, x, dim, true, out);
}

void softmax_backward(const Context& ctx, const View& grad, const View& result, int64_t dim,
                      const View& out) {
  backward(ctx, grad, result, dim, false, out);
}

void log_softmax_backward(const Context& ctx, const View& grad, const View& result, int64_t dim,
                          const View& out) {
  backward(ctx, grad, result, dim, true, out);
}

}  // namespace wherry::kernels
