// Makes an elementwise kernel from a function of scalars, which the compiler vectorizes:
//
//   map_numbers(ctx, [](auto x, auto y) { return x < y; }, out, a, b);
//
// The function captures nothing; pass scalar arguments as Number operands. For what the compiler
// cannot vectorize, such as exp, see formula-inl.h.
#pragma once

#include <cmath>
#include <utility>

#include "kernels/pointwise/elementwise.h"
#include "kernels/support/convert.h"
#include "kernels/support/isa.h"

namespace wherry::kernels {

// For functions that call the C library or divide integers. They are not vectorized.
inline constexpr int kCostly = 16;

// Integer arithmetic that may overflow is done in this type.
using Wrapping = uint64_t;
// A bool in memory.
using Truth = uint8_t;

namespace detail {

template <class T>
inline constexpr DType kBlockType = std::is_same_v<T, Wrapping> ? DType::Int64
                                    : std::is_same_v<T, Truth>  ? DType::Bool
                                                                : kDTypeOf<T>;

template <class Op, class Out, class... In>
struct Rows {
  using Positions = std::index_sequence_for<In...>;

  template <bool kVectorized>
  [[gnu::always_inline]] static void loop(int64_t count, Out* out, const In*... in) {
    const Op op;
    if constexpr (kVectorized) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Out>(op(in[i]...));
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Out>(op(in[i]...));
    }
  }

  template <bool kVectorized, size_t... kIndex>
  [[gnu::always_inline]] static void unpack(void* const* blocks, int64_t count,
                                            std::index_sequence<kIndex...>) {
    loop<kVectorized>(count, static_cast<Out*>(blocks[0]),
                      static_cast<const In*>(blocks[kIndex + 1])...);
  }

  static void scalar(void* const* blocks, int64_t count) {
    unpack<false>(blocks, count, Positions());
  }

#if defined(__x86_64__)
  // These loops wait for memory, so AVX-512 would add only build time.
  [[gnu::target("avx2,fma")]] static void avx2(void* const* blocks, int64_t count) {
    unpack<true>(blocks, count, Positions());
  }
  static Row vectorized() { return isa() >= Isa::Avx2 ? &avx2 : &scalar; }
#else
  static void native(void* const* blocks, int64_t count) {
    unpack<true>(blocks, count, Positions());
  }
  static Row vectorized() { return &native; }
#endif
};

template <class T, class>
using Repeated = T;

}  // namespace detail

// The loop of a function of these types. It gives a T or a bool.
template <class T, int kWork, class Op, class... In>
Loop loop_of() {
  constexpr bool kTest = std::is_same_v<std::invoke_result_t<Op, In...>, bool>;
  using Out = std::conditional_t<kTest, Truth, T>;
  using Rows = detail::Rows<Op, Out, In...>;
  Loop loop{.input = detail::kBlockType<T>,
            .output = detail::kBlockType<Out>,
            .work = kWork,
            .rounds_numbers = kTest};
  if constexpr (kWork < kCostly && sizeof(T) <= sizeof(float)) {
    loop.row = Rows::vectorized();
  } else {
    loop.row = &Rows::scalar;
  }
  return loop;
}

// Gives make(T{}), for the T that `dtype` is computed in.
template <class Integer = int64_t, class Make>
Loop for_working_type(DType dtype, Make make) {
  if (dtype == DType::Float64) return make(double{});
  return is_floating(dtype) ? make(float{}) : make(Integer{});
}

template <class T, int kWork = 1, class Op, class... Views>
void map_as(const Context& ctx, Op, const View& out, const Views&... in) {
  elementwise(ctx, loop_of<T, kWork, Op, detail::Repeated<T, Views>...>(), {out, in...});
}

template <int kWork = 1, class Op, class... Views>
void map_floats(const Context& ctx, Op, const View& out, const Views&... in) {
  const Loop loop = ctx.dtype == DType::Float64
                        ? loop_of<double, kWork, Op, detail::Repeated<double, Views>...>()
                        : loop_of<float, kWork, Op, detail::Repeated<float, Views>...>();
  elementwise(ctx, loop, {out, in...});
}

template <class Integer = int64_t, class Op, class... Views>
void map_numbers(const Context& ctx, Op, const View& out, const Views&... in) {
  const Loop loop = for_working_type<Integer>(
      ctx.dtype, []<class T>(T) { return loop_of<T, 1, Op, detail::Repeated<T, Views>...>(); });
  elementwise(ctx, loop, {out, in...});
}

// As in PyTorch, these two give NaN if either argument is.
inline constexpr auto kGreater = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
inline constexpr auto kLesser = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };

}  // namespace wherry::kernels
