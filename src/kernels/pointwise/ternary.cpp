#include "generated/kernels/ternary.h"

#include "generated/kernels/binary.h"
#include "kernels/pointwise/map.h"

namespace wherry::kernels {

void where(const Context& ctx, const View& condition, const View& a, const View& b,
           const View& out) {
  const auto pick = [](Truth first, auto x, auto y) { return first != 0 ? x : y; };
  Loop loop = for_working_type(
      ctx.dtype, []<class T>(T) { return loop_of<T, 1, decltype(pick), Truth, T, T>(); });
  loop.masked = true;
  elementwise(ctx, loop, {out, condition, a, b});
}

void masked_fill(const Context& ctx, const View& x, const View& mask, const View& value,
                 const View& out) {
  where(ctx, mask, value, x, out);
}

void clamp(const Context& ctx, const View& x, const View& low, const View& high, const View& out) {
  const auto bounded = [](auto v, auto least, auto most) {
    const auto raised = v < least ? least : v;
    const auto lowered = raised > most ? most : raised;
    return std::isunordered(least, most) ? least + most : lowered;
  };
  map_numbers(ctx, bounded, out, x, low, high);
}

void clamp_min(const Context& ctx, const View& x, const View& low, const View& out) {
  maximum(ctx, x, low, out);
}

void clamp_max(const Context& ctx, const View& x, const View& high, const View& out) {
  minimum(ctx, x, high, out);
}

void lerp(const Context& ctx, const View& a, const View& b, const View& weight, const View& out) {
  // From the nearer end, so that weights of 0 and 1 give the ends exactly.
  const auto between = [](auto x, auto y, auto w) {
    const bool near = std::abs(w) < 0.5F;
    return (near ? x : y) + (near ? w : w - 1) * (y - x);
  };
  map_floats(ctx, between, out, a, b, weight);
}

void addcmul(const Context& ctx, const View& x, const View& a, const View& b, Scalar value,
             const View& out) {
  const auto sum = [](auto v, auto p, auto q, auto factor) { return v + factor * p * q; };
  map_numbers<Wrapping>(ctx, sum, out, x, a, b, Number(value));
}

void addcdiv(const Context& ctx, const View& x, const View& a, const View& b, Scalar value,
             const View& out) {
  const auto sum = [](auto v, auto p, auto q, auto factor) { return v + factor * p / q; };
  map_floats(ctx, sum, out, x, a, b, Number(value));
}

}  // namespace wherry::kernels
