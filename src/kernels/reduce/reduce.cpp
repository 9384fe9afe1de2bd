#include "generated/kernels/reduce.h"

#include <cmath>
#include <limits>

#include "kernels/reduce/reduction.h"
#include "kernels/support/block_math.h"
#include "kernels/support/combine.h"

namespace wherry::kernels {
namespace {

template <class T>
using Total = typename Reduction<T>::Total;

template <class A>
A itself(A x, A /*parameter*/) {
  return x;
}
template <class A>
A is_set(A x, A /*parameter*/) {
  return x != 0 ? 1 : 0;
}
double magnitude(double x, double /*parameter*/) { return std::abs(x); }
double square(double x, double center) { return (x - center) * (x - center); }
double power(double x, double exponent) { return std::pow(std::abs(x), exponent); }
double exponential(double x, double shift) { return std::exp(x - shift); }
double root(double total, double /*parameter*/) { return std::sqrt(total); }

template <class T, auto Term, auto Merge>
Reduction<T> folding(Total<T> identity) {
  using A = Total<T>;
  return {identity, Merge,
          [](const T* x, A parameter, int64_t n) {
            A total = Term(x[0], parameter);
            for (int64_t i = 1; i < n; ++i) total = Merge(total, Term(x[i], parameter));
            return total;
          },
          [](const T* x, const A* parameters, A* totals, int64_t n) {
            for (int64_t i = 0; i < n; ++i) totals[i] = Merge(totals[i], Term(x[i], parameters[i]));
          }};
}

template <class T, auto Term>
Reduction<T> adding() {
  return folding<T, Term, combine::plus<Total<T>>>(0);
}

template <class T>
Reduction<T> sums(Total<T> divisor = 1) {
  Reduction<T> r = adding<T, itself<Total<T>>>();
  if constexpr (std::is_floating_point_v<T>) {
    r.along = [](const T* x, double, int64_t n) -> double { return block_math<T>().sum(x, n); };
    r.across = [](const T* x, const double*, double* totals, int64_t n) {
      block_math<T>().accumulate(x, totals, n);
    };
  }
  r.divisor = divisor;
  return r;
}

template <class T>
Reduction<T> squares() {
  Reduction<T> r = adding<T, square>();
  r.along = [](const T* x, double center, int64_t n) -> double {
    return block_math<T>().squares(x, static_cast<T>(center), n);
  };
  return r;
}

template <class T, int Sign>
Reduction<T> extremes() {
  using A = Total<T>;
  using Limits = std::numeric_limits<A>;
  constexpr auto kMerge = Sign > 0 ? combine::greater<A> : combine::lesser<A>;
  if constexpr (std::is_floating_point_v<T>) {
    Reduction<T> r = folding<T, itself<A>, kMerge>(-Sign * Limits::infinity());
    r.along = [](const T* x, A, int64_t n) -> A { return Sign * block_math<T>().max(x, Sign, n); };
    return r;
  } else {
    return folding<T, itself<A>, kMerge>(Sign > 0 ? Limits::min() : Limits::max());
  }
}

template <class T>
Reduction<T> norms(double ord) {
  if (ord == 0) return adding<T, is_set<double>>();
  if (ord == 1) return adding<T, magnitude>();
  if (ord == HUGE_VAL) return folding<T, magnitude, combine::greater<double>>(0);
  if (ord == -HUGE_VAL) return folding<T, magnitude, combine::lesser<double>>(HUGE_VAL);
  Reduction<T> r = ord == 2 ? squares<T>() : adding<T, power>();
  r.finish = root;
  if (ord != 2) {
    r.parameter = ord;
    r.finish = [](double total, double exponent) { return std::pow(total, 1 / exponent); };
  }
  return r;
}

double terms_of_each(const View& x, const View& out) {
  const int64_t terms = x.numel() / out.numel();
  return static_cast<double>(terms);
}

void deviation(const Context& ctx, const View& x, const Dims& dims, double correction,
               double (*finish)(double, double), const View& out) {
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    const Reduction<T> means = sums<T>(terms_of_each(x, out));
    Reduction<T> r = squares<T>();
    r.first_pass = &means;
    r.divisor = std::max(means.divisor - correction, 0.0);
    r.finish = finish;
    run_reduction(ctx, r, x, dims, out);
  });
}

}  // namespace

void sum(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype, [&]<class T>(T) { run_reduction(ctx, sums<T>(), x, dims, out); });
}

void mean(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    run_reduction(ctx, sums<T>(terms_of_each(x, out)), x, dims, out);
  });
}

void prod(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype, [&]<class T>(T) {
    run_reduction(ctx, folding<T, itself<Total<T>>, combine::times<Total<T>>>(1), x, dims, out);
  });
}

void amax(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype,
                 [&]<class T>(T) { run_reduction(ctx, extremes<T, 1>(), x, dims, out); });
}

void amin(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype,
                 [&]<class T>(T) { run_reduction(ctx, extremes<T, -1>(), x, dims, out); });
}

void any(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype, [&]<class T>(T) {
    run_reduction(ctx, folding<T, is_set<Total<T>>, combine::greater<Total<T>>>(0), x, dims, out);
  });
}

void all(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/, const View& out) {
  with_lane_type(ctx.dtype, [&]<class T>(T) {
    run_reduction(ctx, folding<T, is_set<Total<T>>, combine::lesser<Total<T>>>(1), x, dims, out);
  });
}

void var(const Context& ctx, const View& x, const Dims& dims, double correction, bool /*keepdim*/,
         const View& out) {
  deviation(ctx, x, dims, correction, nullptr, out);
}

void stddev(const Context& ctx, const View& x, const Dims& dims, double correction,
            bool /*keepdim*/, const View& out) {
  deviation(ctx, x, dims, correction, root, out);
}

void vector_norm(const Context& ctx, const View& x, const Dims& dims, double ord, bool /*keepdim*/,
                 const View& out) {
  with_lane_float(ctx.dtype, [&]<class T>(T) { run_reduction(ctx, norms<T>(ord), x, dims, out); });
}

void logsumexp(const Context& ctx, const View& x, const Dims& dims, bool /*keepdim*/,
               const View& out) {
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    Reduction<T> tops = extremes<T, 1>();
    tops.finish = [](double top, double) { return std::isinf(top) ? 0 : top; };
    Reduction<T> r = adding<T, exponential>();
    r.along = [](const T* values, double top, int64_t n) -> double {
      return block_math<T>().exp(values, static_cast<T>(top), 1, nullptr, n);
    };
    r.first_pass = &tops;
    r.finish = [](double total, double top) { return std::log(total) + top; };
    run_reduction(ctx, r, x, dims, out);
  });
}

}  // namespace wherry::kernels
