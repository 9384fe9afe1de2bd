// The kernels of ops/unary.yaml, but for those in exponential.cpp and special.cpp.
#include "generated/kernels/unary.h"

#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

template <class Op>
void to_whole_numbers(const Context& ctx, Op op, const View& x, const View& out) {
  if (!is_floating(ctx.dtype)) return copy_elements(ctx, x, out);
  map_floats(ctx, op, out, x);
}

}  // namespace

void neg(const Context& ctx, const View& x, const View& out) {
  map_numbers<Wrapping>(ctx, [](auto v) { return -v; }, out, x);
}

void abs(const Context& ctx, const View& x, const View& out) {
  if (is_floating(ctx.dtype)) return map_floats(ctx, [](auto v) { return std::abs(v); }, out, x);
  map_as<Wrapping>(ctx, [](Wrapping v) { return static_cast<int64_t>(v) < 0 ? -v : v; }, out, x);
}

void sign(const Context& ctx, const View& x, const View& out) {
  map_numbers(ctx, [](auto v) { return (v > 0 ? 1 : 0) - (v < 0 ? 1 : 0); }, out, x);
}

void floor(const Context& ctx, const View& x, const View& out) {
  to_whole_numbers(ctx, [](auto v) { return std::floor(v); }, x, out);
}

void ceil(const Context& ctx, const View& x, const View& out) {
  to_whole_numbers(ctx, [](auto v) { return std::ceil(v); }, x, out);
}

void round(const Context& ctx, const View& x, const View& out) {
  to_whole_numbers(ctx, [](auto v) { return std::nearbyint(v); }, x, out);
}

void trunc(const Context& ctx, const View& x, const View& out) {
  to_whole_numbers(ctx, [](auto v) { return std::trunc(v); }, x, out);
}

void reciprocal(const Context& ctx, const View& x, const View& out) {
  map_floats(ctx, [](auto v) { return 1 / v; }, out, x);
}

void sqrt(const Context& ctx, const View& x, const View& out) {
  map_floats(ctx, [](auto v) { return std::sqrt(v); }, out, x);
}

void rsqrt(const Context& ctx, const View& x, const View& out) {
  map_floats(ctx, [](auto v) { return 1 / std::sqrt(v); }, out, x);
}

// These three come from the C library, which is exact at the powers of the base.
void exp2(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::exp2(v); }, out, x);
}

void log2(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::log2(v); }, out, x);
}

void log10(const Context& ctx, const View& x, const View& out) {
  map_floats<kCostly>(ctx, [](auto v) { return std::log10(v); }, out, x);
}

}  // namespace wherry::kernels
