// The activations and gradients that are plain arithmetic. See activation_smooth.cpp for the rest.
#include "generated/kernels/activation.h"

#include "generated/kernels/activation_backward.h"
#include "generated/kernels/ternary.h"
#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

constexpr auto kRamp = []<class T>(T x) { return x < -3 ? T(0) : (x > 3 ? T(6) : x + 3); };

}  // namespace

void relu(const Context& ctx, const View& x, const View& out) {
  map_numbers(ctx, [](auto v) { return v < 0 ? 0 : v; }, out, x);
}

void relu_backward(const Context& ctx, const View& dy, const View& y, const View& out) {
  map_floats(ctx, [](auto g, auto v) { return v <= 0 ? 0 : g; }, out, dy, y);
}

void leaky_relu(const Context& ctx, const View& x, double slope, const View& out) {
  map_floats(ctx, [](auto v, auto k) { return v > 0 ? v : v * k; }, out, x, Number(slope));
}

void leaky_relu_backward(const Context& ctx, const View& dy, const View& x, double slope,
                         const View& out) {
  const auto gradient = [](auto g, auto v, auto k) { return v > 0 ? g : g * k; };
  map_floats(ctx, gradient, out, dy, x, Number(slope));
}

void hardtanh(const Context& ctx, const View& x, double low, double high, const View& out) {
  if (!is_floating(ctx.dtype)) {
    // A bound that the dtype cannot hold would wrap around.
    const double limit = ctx.dtype == DType::Int64 ? 0x1p63 - 1024 : 0x1p31 - 1;
    const bool is_byte = ctx.dtype == DType::UInt8;
    low = std::clamp(low, is_byte ? 0 : -limit - 1, is_byte ? 255 : limit);
    high = std::clamp(high, is_byte ? 0 : -limit - 1, is_byte ? 255 : limit);
  }
  clamp(ctx, x, Number(low), Number(high), out);
}

void hardtanh_backward(const Context& ctx, const View& dy, const View& y, double low, double high,
                       const View& out) {
  const auto inside = [](auto g, auto v, auto least, auto most) {
    return v > least && v < most ? g : 0;
  };
  using Inside = decltype(inside);
  Loop loop = ctx.dtype == DType::Float64
                  ? loop_of<double, 1, Inside, double, double, double, double>()
                  : loop_of<float, 1, Inside, float, float, float, float>();
  loop.rounds_numbers = true;
  elementwise(ctx, loop, {out, dy, y, Number(low), Number(high)});
}

void hardsigmoid(const Context& ctx, const View& x, const View& out) {
  map_floats(ctx, [](auto v) { return kRamp(v) / 6; }, out, x);
}

void hardsigmoid_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  map_floats(ctx, [](auto g, auto v) { return v > -3 && v < 3 ? g / 6 : 0; }, out, dy, x);
}

void hardswish(const Context& ctx, const View& x, const View& out) {
  map_floats(ctx, [](auto v) { return v * kRamp(v) / 6; }, out, x);
}

void hardswish_backward(const Context& ctx, const View& dy, const View& x, const View& out) {
  const auto gradient = [](auto g, auto v) {
    return v <= -3 ? 0 : (v >= 3 ? g : g * (v / 3 + 0.5F));
  };
  map_floats(ctx, gradient, out, dy, x);
}

void sigmoid_backward(const Context& ctx, const View& dy, const View& y, const View& out) {
  map_floats(ctx, [](auto g, auto v) { return g * (1 - v) * v; }, out, dy, y);
}

void tanh_backward(const Context& ctx, const View& dy, const View& y, const View& out) {
  map_floats(ctx, [](auto g, auto v) { return g * (1 - v * v); }, out, dy, y);
}

}  // namespace wherry::kernels
