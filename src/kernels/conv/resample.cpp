// Average pooling and interpolation along one dimension. Both make each result a weighted sum of
// consecutive inputs, so they differ only in the table of weights.
#include <cmath>

#include "generated/kernels/pool.h"
#include "kernels/conv/windows.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

// For each of `results`, an interval of the `inputs` and up to `width` weights.
struct Table {
  Table(const View& x, int64_t dim, int64_t size, bool transposed)
      : inputs(transposed ? size : x.shape[dim]), results(transposed ? x.shape[dim] : size) {}

  void take(Scratch& scratch, int64_t most) {
    width = std::min(most, inputs);
    spans = scratch.take<Interval>(results);
    weights = scratch.take<double>(checked_product(results, width));
  }
  double* row(int64_t result) const { return weights + result * width; }

  int64_t inputs;
  int64_t results;
  int64_t width = 0;
  Interval* spans = nullptr;
  double* weights = nullptr;
};

// One [length][inner] slab of x.
template <class T>
void apply(const Table& table, const T* x, int64_t inner, bool transposed, T* out) {
  if (transposed || inner > 1) {
    std::fill_n(out, (transposed ? table.inputs : table.results) * inner, T{0});
  }
  for (int64_t result = 0; result < table.results; ++result) {
    const auto [begin, end] = table.spans[result];
    const double* weights = table.row(result);
    if (inner == 1 && !transposed) {
      double sum = 0;
      for (int64_t i = begin; i < end; ++i) sum += weights[i - begin] * x[i];
      out[result] = static_cast<T>(sum);
    } else if (inner == 1) {
      for (int64_t i = begin; i < end; ++i)
        out[i] += static_cast<T>(weights[i - begin]) * x[result];
    }
    for (int64_t i = begin; inner > 1 && i < end; ++i) {
      const T weight = static_cast<T>(weights[i - begin]);
      const T* from = x + (transposed ? result : i) * inner;
      T* to = out + (transposed ? i : result) * inner;
#pragma omp simd
      for (int64_t j = 0; j < inner; ++j) to[j] += weight * from[j];
    }
  }
}

void resample(const Context& ctx, const Table& table, const View& x, int64_t dim, bool transposed,
              const View& out) {
  const int64_t inner = x.shape.from(dim + 1).product();
  const int64_t from = x.shape[dim] * inner;
  const int64_t to = out.shape[dim] * inner;
  parallel_for(ctx, x.numel() / from, grain_for(from + to), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (ctx.dtype == DType::Float64) {
        apply(table, x.as<double>() + i * from, inner, transposed, out.as<double>() + i * to);
      } else {
        apply(table, x.as<float>() + i * from, inner, transposed, out.as<float>() + i * to);
      }
    }
  });
}

enum Divisor : uint8_t { kInputs, kInputsAndPadding, kOne };
enum Filter : uint8_t { kNearest, kNearestExact, kLinear, kCubic };

int64_t average_width(const Table& table, int64_t kernel) {
  return kernel > 0 ? kernel : ceil_div(table.inputs, table.results) + 1;
}

// Antialiasing widens a filter by the inputs for each result.
int64_t filter_width(const Table& table, int64_t filter, bool antialias) {
  if (filter < kLinear) return 1;
  const int64_t taps = filter == kLinear ? 2 : 4;
  if (!antialias) return taps;
  return taps * ceil_div(table.inputs, std::max<int64_t>(table.results - 1, 1)) + 2;
}

// The triangle, or Keys's cubic with the slope `a` at 1.
double filter_at(int64_t filter, double x, double a) {
  x = std::abs(x);
  if (filter == kLinear) return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

// Positions are computed in T, as PyTorch's are, so that ties fall on the same side.
template <class T>
void fill_filter(const Table& table, int64_t filter, bool align_corners, bool antialias,
                 double factor) {
  const int64_t last = table.inputs - 1;
  const auto index = [&](double at) {
    return static_cast<int64_t>(std::clamp<double>(at, 0, last));
  };
  T step = factor > 0 ? static_cast<T>(1 / factor) : T(table.inputs) / T(table.results);
  if (align_corners) step = table.results > 1 ? T(last) / T(table.results - 1) : 0;
  const int64_t radius = filter == kLinear ? 1 : 2;
  for (int64_t result = 0; result < table.results; ++result) {
    Interval& span = table.spans[result];
    double* weights = table.row(result);
    std::fill_n(weights, table.width, 0.0);
    const T center = step * (T(result) + T(0.5));
    if (filter < kLinear) {
      span.begin = index(filter == kNearest ? step * T(result) : center);
      span.end = span.begin + 1;
      weights[0] = 1;
    } else if (antialias) {
      const double stretch = std::max<double>(step, 1);
      span.begin = index(center - radius * stretch + 0.5);
      span.end = std::min(index(center + radius * stretch - 0.5) + 1, span.begin + table.width);
      double total = 0;
      for (int64_t i = span.begin; i < span.end; ++i) {
        total += weights[i - span.begin] = filter_at(filter, (i + 0.5 - center) / stretch, -0.5);
      }
      for (int64_t i = 0; total != 0 && i < table.width; ++i) weights[i] /= total;
    } else {
      const double at = align_corners ? step * T(result) : center - T(0.5);
      const double first = std::floor(at) - radius + 1;
      span = {index(first), index(first + 2 * radius - 1) + 1};
      // Taps beyond an edge read the element at that edge.
      for (int64_t tap = 0; tap < 2 * radius; ++tap) {
        weights[index(first + tap) - span.begin] += filter_at(filter, first + tap - at, -0.75);
      }
    }
  }
}

}  // namespace

int64_t avg_pool_scratch(const Context& /*ctx*/, const View& x, int64_t dim, int64_t size,
                         int64_t kernel, int64_t /*stride*/, int64_t /*padding*/,
                         int64_t /*divisor*/, bool transposed, const View& /*out*/) {
  Scratch counter;
  Table table(x, dim, size, transposed);
  table.take(counter, average_width(table, kernel));
  return counter.bytes();
}

void avg_pool(const Context& ctx, const View& x, int64_t dim, int64_t size, int64_t kernel,
              int64_t stride, int64_t padding, int64_t divisor, bool transposed, const View& out) {
  Scratch scratch(ctx);
  Table table(x, dim, size, transposed);
  table.take(scratch, average_width(table, kernel));
  for (int64_t result = 0; result < table.results; ++result) {
    const int64_t start = result * stride - padding;
    const Interval window = kernel > 0
                                ? Interval{start, std::min(start + kernel, table.inputs + padding)}
                                : adaptive_window(result, table.results, table.inputs);
    const Interval inside{std::max<int64_t>(window.begin, 0), std::min(window.end, table.inputs)};
    const Interval& counted = divisor == kInputsAndPadding ? window : inside;
    table.spans[result] = inside;
    std::fill_n(table.row(result), table.width,
                divisor == kOne ? 1 : 1.0 / static_cast<double>(counted.end - counted.begin));
  }
  resample(ctx, table, x, dim, transposed, out);
}

int64_t interpolate_scratch(const Context& /*ctx*/, const View& x, int64_t dim, int64_t size,
                            int64_t filter, bool /*align_corners*/, bool antialias,
                            double /*factor*/, bool transposed, const View& /*out*/) {
  Scratch counter;
  Table table(x, dim, size, transposed);
  table.take(counter, filter_width(table, filter, antialias));
  return counter.bytes();
}

void interpolate(const Context& ctx, const View& x, int64_t dim, int64_t size, int64_t filter,
                 bool align_corners, bool antialias, double factor, bool transposed,
                 const View& out) {
  Scratch scratch(ctx);
  Table table(x, dim, size, transposed);
  const auto inputs = static_cast<double>(table.inputs);
  require(factor == 0 || std::abs(inputs * factor - static_cast<double>(table.results)) <= 1,
          "a factor of {} does not take {} elements to {}", factor, table.inputs, table.results);
  table.take(scratch, filter_width(table, filter, antialias));
  const auto fill = ctx.dtype == DType::Float64 ? fill_filter<double> : fill_filter<float>;
  fill(table, filter, align_corners, antialias, factor);
  resample(ctx, table, x, dim, transposed, out);
}

}  // namespace wherry::kernels
