// The powers in ops/binary.yaml. The usual exponents, given as numbers, need no logarithm.
#include <limits>

#include "generated/kernels/binary.h"
#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

// NaN, which equals nothing, if it is not a number.
double fixed_exponent(const View& b) {
  double exponent = std::numeric_limits<double>::quiet_NaN();
  if (b.is_number) convert(b.data, b.dtype, &exponent, DType::Float64, 1);
  return exponent;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  Wrapping result = 1;
  for (auto factor = static_cast<Wrapping>(base); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= factor;
    factor *= factor;
  }
  return static_cast<int64_t>(result);
}

}  // namespace

void pow(const Context& ctx, const View& a, const View& b, const View& out) {
  const double exponent = fixed_exponent(b);
  if (!is_floating(ctx.dtype)) {
    require(!(exponent < 0), "integers cannot be raised to a negative integer power, got {}",
            exponent);
    const auto power = [](int64_t x, int64_t y) { return integer_power(x, y); };
    return map_as<int64_t, kCostly>(ctx, power, out, a, b);
  }
  if (exponent == 1) return copy_elements(ctx, a, out);
  if (exponent == 2) return map_floats(ctx, [](auto x) { return x * x; }, out, a);
  if (exponent == 3) return map_floats(ctx, [](auto x) { return x * x * x; }, out, a);
  if (exponent == 0.5) return map_floats(ctx, [](auto x) { return std::sqrt(x); }, out, a);
  if (exponent == -0.5) return map_floats(ctx, [](auto x) { return 1 / std::sqrt(x); }, out, a);
  if (exponent == -1) return map_floats(ctx, [](auto x) { return 1 / x; }, out, a);
  if (exponent == -2) return map_floats(ctx, [](auto x) { return 1 / (x * x); }, out, a);
  map_floats<kCostly>(ctx, [](auto x, auto y) { return std::pow(x, y); }, out, a, b);
}

void pow_backward(const Context& ctx, const View& dy, const View& a, const View& b,
                  const View& out) {
  const double exponent = fixed_exponent(b);
  if (exponent == 2) {
    return map_floats(ctx, [](auto g, auto x) { return g * (2 * x); }, out, dy, a);
  }
  if (exponent == 3) {
    return map_floats(ctx, [](auto g, auto x) { return g * (3 * (x * x)); }, out, dy, a);
  }
  if (exponent == 0.5) {
    return map_floats(ctx, [](auto g, auto x) { return g / (2 * std::sqrt(x)); }, out, dy, a);
  }
  const auto slope = [](auto g, auto x, auto y) {
    return y == 0 ? 0 : g * (y * std::pow(x, y - 1));
  };
  map_floats<kCostly>(ctx, slope, out, dy, a, b);
}

}  // namespace wherry::kernels
