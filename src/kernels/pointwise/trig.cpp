// The kernels of ops/trig.yaml, but for sin and cos, which are in exponential.cpp.
#include "generated/kernels/trig.h"

#include "kernels/pointwise/map.h"

namespace wherry::kernels {

void tan(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::tan(v); }, out, x);
}

void asin(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::asin(v); }, out, x);
}

void acos(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::acos(v); }, out, x);
}

void atan(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::atan(v); }, out, x);
}

void sinh(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::sinh(v); }, out, x);
}

void cosh(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::cosh(v); }, out, x);
}

void asinh(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::asinh(v); }, out, x);
}

void acosh(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::acosh(v); }, out, x);
}

void atanh(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::atanh(v); }, out, x);
}

void atan2(const Context& ctx, const View& a, const View& b, const View& out) {
  map_floats<kCostly>(ctx, [](auto x, auto y) { return std::atan2(x, y); }, out, a, b);
}

void hypot(const Context& ctx, const View& a, const View& b, const View& out) {
  map_floats<kCostly>(ctx, [](auto x, auto y) { return std::hypot(x, y); }, out, a, b);
}

}  // namespace wherry::kernels
