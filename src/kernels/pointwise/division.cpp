// The kinds of division in ops/binary.yaml.
#include "generated/kernels/binary.h"
#include "kernels/pointwise/map.h"
#include "kernels/pointwise/tiling.h"

namespace wherry::kernels {
namespace {

// Checked ahead, so that a failed in-place division changes nothing.
void require_no_zero(const View& divisor, DType dtype) {
  constexpr int64_t kBlock = 512;
  std::array<int64_t, kBlock> values{};
  std::array<uint8_t, kBlock> nonzero{};
  const Tiling tiling(divisor, {}, kBlock);
  tiling.visit(0, tiling.count(), [&](const Tile& tile) {
    const Plane rounded{reinterpret_cast<std::byte*>(values.data()), dtype, tile.columns, 1};
    convert(tiling.plane(divisor, tile), rounded, tile.rows, tile.columns);
    convert(values.data(), dtype, nonzero.data(), DType::Bool, tile.size());
    const auto end = nonzero.begin() + tile.size();
    require(std::find(nonzero.begin(), end, 0) == end,
            "ZeroDivisionError: integer division by zero");
  });
}

// The least int64 divided by -1 overflows, which the CPU traps.
int64_t truncated_quotient(int64_t a, int64_t b) {
  return b == -1 ? static_cast<int64_t>(-static_cast<Wrapping>(a)) : a / b;
}

int64_t truncated_rest(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

template <std::floating_point T>
T truncated_quotient(T a, T b) {
  return std::trunc(a / b);
}

template <std::floating_point T>
T truncated_rest(T a, T b) {
  return std::fmod(a, b);
}

// Whether truncating went up rather than down.
template <class T>
bool rounded_up(T rest, T b) {
  return rest != 0 && (rest < 0) != (b < 0);
}

int64_t floored_quotient(int64_t a, int64_t b) {
  return truncated_quotient(a, b) - (rounded_up(truncated_rest(a, b), b) ? 1 : 0);
}

// Python's a // b. floor(a / b) would be wrong where the quotient rounds up to a whole number.
template <std::floating_point T>
T floored_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  const T quotient = (a - rest) / b - (rounded_up(rest, b) ? 1 : 0);
  if (quotient == 0) return std::copysign(T(0), a / b);
  const T whole = std::floor(quotient);
  return quotient - whole > T(0.5) ? whole + 1 : whole;
}

template <class Op>
void divide(const Context& ctx, Op op, const View& a, const View& b, const View& out) {
  if (is_floating(ctx.dtype)) return map_floats<kCostly>(ctx, op, out, a, b);
  require_no_zero(b, ctx.dtype);
  map_as<int64_t, kCostly>(ctx, op, out, a, b);
}

}  // namespace

void div(const Context& ctx, const View& a, const View& b, const View& out) {
  map_floats(ctx, [](auto x, auto y) { return x / y; }, out, a, b);
}

void div_floor(const Context& ctx, const View& a, const View& b, const View& out) {
  divide(ctx, [](auto x, auto y) { return floored_quotient(x, y); }, a, b, out);
}

void div_trunc(const Context& ctx, const View& a, const View& b, const View& out) {
  divide(ctx, [](auto x, auto y) { return truncated_quotient(x, y); }, a, b, out);
}

void remainder(const Context& ctx, const View& a, const View& b, const View& out) {
  const auto floored_rest = [](auto x, auto y) {
    const auto rest = truncated_rest(x, y);
    return rounded_up(rest, y) ? rest + y : rest;
  };
  divide(ctx, floored_rest, a, b, out);
}

void fmod(const Context& ctx, const View& a, const View& b, const View& out) {
  divide(ctx, [](auto x, auto y) { return truncated_rest(x, y); }, a, b, out);
}

}  // namespace wherry::kernels
