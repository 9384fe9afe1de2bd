#include "generated/kernels/compare.h"

#include "kernels/pointwise/map.h"

namespace wherry::kernels {
namespace {

constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kAtMost = [](auto a, auto b) { return a <= b; };
constexpr auto kAnd = [](auto a, auto b) { return a & b; };
constexpr auto kOr = [](auto a, auto b) { return a | b; };
constexpr auto kXor = [](auto a, auto b) { return a ^ b; };

// Each input counts as true where it is not zero.
template <class Op, class... Views>
void map_truths(Context ctx, Op op, const View& out, const Views&... in) {
  ctx.dtype = DType::Bool;
  map_as<Truth>(ctx, op, out, in...);
}

template <class Op>
void map_bits(const Context& ctx, Op op, const View& out, const View& a, const View& b) {
  if (ctx.dtype == DType::Bool) return map_truths(ctx, op, out, a, b);
  map_as<int64_t>(ctx, op, out, a, b);
}

}  // namespace

void eq(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, [](auto x, auto y) { return x == y; }, out, a, b);
}

void ne(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, [](auto x, auto y) { return x != y; }, out, a, b);
}

void lt(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, kLess, out, a, b);
}

void le(const Context& ctx, const View& a, const View& b, const View& out) {
  map_numbers(ctx, kAtMost, out, a, b);
}

void gt(const Context& ctx, const View& a, const View& b, const View& out) { lt(ctx, b, a, out); }

void ge(const Context& ctx, const View& a, const View& b, const View& out) { le(ctx, b, a, out); }

void logical_and(const Context& ctx, const View& a, const View& b, const View& out) {
  map_truths(ctx, kAnd, out, a, b);
}

void logical_or(const Context& ctx, const View& a, const View& b, const View& out) {
  map_truths(ctx, kOr, out, a, b);
}

void logical_xor(const Context& ctx, const View& a, const View& b, const View& out) {
  map_truths(ctx, kXor, out, a, b);
}

void logical_not(const Context& ctx, const View& x, const View& out) {
  map_truths(ctx, [](Truth v) { return v == 0; }, out, x);
}

void signbit(const Context& ctx, const View& x, const View& out) {
  map_numbers(ctx, [](auto v) { return std::copysign(1.0F, static_cast<float>(v)) < 0; }, out, x);
}

void isfinite(const Context& ctx, const View& x, const View& out) {
  map_numbers(ctx, [](auto v) { return std::isfinite(v); }, out, x);
}

void bitwise_and(const Context& ctx, const View& a, const View& b, const View& out) {
  map_bits(ctx, kAnd, out, a, b);
}

void bitwise_or(const Context& ctx, const View& a, const View& b, const View& out) {
  map_bits(ctx, kOr, out, a, b);
}

void bitwise_xor(const Context& ctx, const View& a, const View& b, const View& out) {
  map_bits(ctx, kXor, out, a, b);
}

void bitwise_not(const Context& ctx, const View& x, const View& out) {
  if (ctx.dtype == DType::Bool) return logical_not(ctx, x, out);
  map_as<int64_t>(ctx, [](int64_t v) { return ~v; }, out, x);
}

// As in PyTorch, a count that is negative or too large shifts every bit out.
void bitwise_left_shift(const Context& ctx, const View& a, const View& b, const View& out) {
  map_as<Wrapping>(ctx, [](Wrapping x, Wrapping n) { return n < 64 ? x << n : 0; }, out, a, b);
}

void bitwise_right_shift(const Context& ctx, const View& a, const View& b, const View& out) {
  const auto shift = [](int64_t x, int64_t n) { return x >> (n >= 0 && n < 64 ? n : 63); };
  map_as<int64_t>(ctx, shift, out, a, b);
}

}  // namespace wherry::kernels
