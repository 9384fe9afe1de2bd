// The special functions in ops/unary.yaml. They are computed in float64.
#include <limits>
#include <numbers>

#include "generated/kernels/unary.h"
#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// From here on, the asymptotic series below are good to the last place.
constexpr double kAsymptotic = 16;
// B2, B4, and so on.
constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};

double inverse_erf(double y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * kInfinity : kNan;
  // Winitzki's approximation gives three digits, and each step of Halley's method triples them.
  constexpr double kShape = 0.147;
  const double log_rest = std::log1p(-size * size);
  const double middle = 2 / (pi * kShape) + log_rest / 2;
  double x = std::sqrt(std::sqrt(middle * middle - log_rest / kShape) - middle);
  if (size < 1e-4) x = size / (2 * std::numbers::inv_sqrtpi);
  for (int i = 0; i < 3; ++i) {
    const double error = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    x -= error / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x) + x * error);
  }
  return std::copysign(x, y);
}

double digamma_of(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::trunc(x);
    return fraction == 0 ? kNan : digamma_of(1 - x) - pi / std::tan(pi * fraction);
  }
  double sum = 0;
  for (; x < kAsymptotic; x += 1) sum -= 1 / x;
  double power = 1;
  double order = 0;
  for (const double number : kBernoulli) {
    power /= x * x;
    order += 2;
    sum -= number * power / order;
  }
  return sum + std::log(x) - 0.5 / x;
}

double trigamma_of(double x) {
  if (x < 0.5) {
    const double sine = std::sin(pi * x);
    return pi * pi / (sine * sine) - trigamma_of(1 - x);
  }
  double sum = 0;
  for (; x < kAsymptotic; x += 1) sum += 1 / (x * x);
  double power = 1 / x;
  sum += power + 0.5 * power * power;
  for (const double number : kBernoulli) {
    power /= x * x;
    sum += number * power;
  }
  return sum;
}

// std::lgamma writes the sign to a global variable, which threads would race for.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

template <double (*kFunction)(double)>
void map_doubles(const Context& ctx, const View& x, const View& out) {
  map_as<double, kCostly>(ctx, [](double v) { return kFunction(v); }, out, x);
}

}  // namespace

void erfinv(const Context& ctx, const View& x, const View& out) {
  map_doubles<inverse_erf>(ctx, x, out);
}

void lgamma(const Context& ctx, const View& x, const View& out) {
  map_doubles<log_gamma>(ctx, x, out);
}

void digamma(const Context& ctx, const View& x, const View& out) {
  map_doubles<digamma_of>(ctx, x, out);
}

void trigamma(const Context& ctx, const View& x, const View& out) {
  map_doubles<trigamma_of>(ctx, x, out);
}

}  // namespace wherry::kernels
