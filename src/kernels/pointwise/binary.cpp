// The kernels of ops/binary.yaml, but for those in division.cpp and power.cpp.
#include "generated/kernels/binary.h"

#include <functional>

#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

Loop sum_loop(DType dtype) {
  return for_working_type<Wrapping>(dtype,
                                    []<class T>(T) { return loop_of<T, 1, std::plus<>, T, T>(); });
}

}  // namespace

void add(const Context& ctx, const View& a, const View& b, Scalar alpha, const View& out) {
  if (alpha.as<double>() == 1) return elementwise(ctx, sum_loop(ctx.dtype), {out, a, b});
  const auto sum = [](auto x, auto y, auto factor) { return x + factor * y; };
  map_numbers<Wrapping>(ctx, sum, out, a, b, Number(alpha));
}

void sub(const Context& ctx, const View& a, const View& b, Scalar alpha, const View& out) {
  if (alpha.as<double>() == 1) return map_numbers<Wrapping>(ctx, std::minus<>(), out, a, b);
  const auto difference = [](auto x, auto y, auto factor) { return x - factor * y; };
  map_numbers<Wrapping>(ctx, difference, out, a, b, Number(alpha));
}

void mul(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers<Wrapping>(ctx, std::multiplies<>(), out, a, b);
}

void maximum(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, kGreater, out, a, b);
}

void minimum(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, kLesser, out, a, b);
}

void maximum_backward(const Context& ctx, const View& dy, const View& a, const View& b,
                      const View& out) {
  const auto share = [](auto g, auto x, auto y) { return x < y ? 0 : (x == y ? g / 2 : g); };
  map_floats(ctx, share, out, dy, a, b);
}

void copysign(const Context& ctx, const View& a, const View& b, const View& out) {
  map_floats(ctx, [](auto x, auto y) { return std::copysign(x, y); }, out, a, b);
}

void logaddexp(const Context& ctx, const View& a, const View& b, const View& out) {
  const auto log_of_sum = [](auto x, auto y) {
    if (std::isinf(x) && x == y) return x;
    return kGreater(x, y) + std::log1p(std::exp(-std::abs(x - y)));
  };
  map_floats<kCostly>(ctx, log_of_sum, out, a, b);
}

void add_n(const Context& ctx, std::span<const View> terms, const View& out) {
  fold(ctx, sum_loop(ctx.dtype), terms, out);
}

}  // namespace wherry::kernels
