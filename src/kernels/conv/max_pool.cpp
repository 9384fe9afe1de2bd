// Max pooling. As in PyTorch, the first of equal maxima wins, and NaN beats everything.
#include <cmath>
#include <limits>

#include "generated/kernels/pool.h"
#include "kernels/conv/windows.h"

namespace wherry::kernels {
namespace {

// Everything has three axes here.
struct Pooling {
  Pooling(const View& x, const View& y, int64_t axes, const Dims& window, const Dims& step,
          const Dims& margin, const Dims& spacing)
      : from(three_axes(x.shape, axes, 1)),
        to(three_axes(y.shape, axes, 1)),
        inputs(from.product()),
        outputs(to.product()),
        planes(x.numel() / inputs) {
    if (window.empty()) return;
    kernel = three_axes(window, axes, 1);
    stride = three_axes(step, axes, 1);
    padding = three_axes(margin, axes, 0);
    dilation = three_axes(spacing, axes, 1);
  }

  int64_t coordinate(int axis, int64_t window, int64_t tap) const {
    return window * stride[axis] - padding[axis] + tap * dilation[axis];
  }
  Interval taps(int axis, int64_t window) const {
    return steps_inside(coordinate(axis, window, 0), dilation[axis], kernel[axis], from[axis]);
  }
  // The inputs of a window, which lie spacing(axis) apart.
  Interval covered(int axis, int64_t window) const {
    if (kernel.empty()) return adaptive_window(window, to[axis], from[axis]);
    const Interval inside = taps(axis, window);
    return {coordinate(axis, window, inside.begin), coordinate(axis, window, inside.end)};
  }
  int64_t spacing(int axis) const { return kernel.empty() ? 1 : dilation[axis]; }

  Dims from, to;
  int64_t inputs, outputs, planes;
  Dims kernel, stride, padding, dilation;
};

template <class T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

template <class T>
void pool_with_indices(const Pooling& pool, const T* x, T* out, int64_t* indices) {
  for (int64_t i = 0; i < pool.outputs; ++i) {
    const Interval ds = pool.covered(0, i / pool.to[2] / pool.to[1]);
    const Interval hs = pool.covered(1, i / pool.to[2] % pool.to[1]);
    const Interval ws = pool.covered(2, i % pool.to[2]);
    T best = kLowest<T>;
    int64_t index = -1;
    for (int64_t d = ds.begin; d < ds.end; d += pool.spacing(0)) {
      for (int64_t h = hs.begin; h < hs.end; h += pool.spacing(1)) {
        const int64_t row = (d * pool.from[1] + h) * pool.from[2];
        for (int64_t at = row + ws.begin; at < row + ws.end; at += pool.spacing(2)) {
          if (index >= 0 && x[at] <= best) continue;
          if (std::isnan(best) && !std::isnan(x[at])) continue;
          best = x[at];
          index = at;
        }
      }
    }
    out[i] = best;
    indices[i] = index;
  }
}

constexpr int64_t kColumns = 256;

// One tap of a run of windows. A step that is known lets the compiler use whole vectors.
template <class T, int Step>
void compare(const T* x, int64_t step, int64_t count, T tap, T* best, T* places) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T value = x[i * (Step == 0 ? step : Step)];
    const T old = best[i];
    const T place = places[i];
    const bool wins = (value > old) | std::isnan(value);
    best[i] = wins ? value : old;
    places[i] = wins ? tap : place;
  }
}

// Columns [first, first + count) of one plane's results. `inside` has, for each tap of a row, the
// windows of those in which it meets the input.
template <class T>
void pool_columns(const Pooling& pool, const T* x, int64_t first, int64_t count,
                  const Interval* inside, T* out, uint8_t* places) {
  const int64_t step = pool.stride[2];
  const auto loop = step == 1 ? compare<T, 1> : step == 2 ? compare<T, 2> : compare<T, 0>;
  for (int64_t od = 0; od < pool.to[0]; ++od) {
    const Interval ds = pool.taps(0, od);
    for (int64_t oh = 0; oh < pool.to[1]; ++oh) {
      const Interval hs = pool.taps(1, oh);
      const int64_t start = (od * pool.to[1] + oh) * pool.to[2] + first;
      T winners[kColumns];
      std::fill_n(out + start, count, kLowest<T>);
      std::fill_n(winners, count, T((ds.begin * pool.kernel[1] + hs.begin) * pool.kernel[2]));
      for (int64_t w = 0; w + 1 < pool.kernel[2]; ++w) {
        for (int64_t i = 0; i < inside[w].begin; ++i) ++winners[i];
      }
      for (int64_t d = ds.begin; d < ds.end; ++d) {
        for (int64_t h = hs.begin; h < hs.end; ++h) {
          const int64_t row = pool.coordinate(0, od, d) * pool.from[1] + pool.coordinate(1, oh, h);
          for (int64_t w = 0; w < pool.kernel[2]; ++w) {
            const auto [begin, end] = inside[w];
            if (begin == end) continue;
            loop(x + row * pool.from[2] + pool.coordinate(2, first + begin, w), step, end - begin,
                 T((d * pool.kernel[1] + h) * pool.kernel[2] + w), out + start + begin,
                 winners + begin);
          }
        }
      }
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        places[start + i] = static_cast<uint8_t>(static_cast<int32_t>(winners[i]));
      }
    }
  }
}

template <class T>
void pool_planes(const Pooling& pool, const View& x, const View& out, const View& places,
                 int64_t begin, int64_t end) {
  for (int64_t plane = begin; plane < end; ++plane) {
    const T* from = x.as<T>() + plane * pool.inputs;
    const int64_t start = plane * pool.outputs;
    if (places.dtype == DType::Int64) {
      pool_with_indices(pool, from, out.as<T>() + start, places.as<int64_t>() + start);
      continue;
    }
    for (int64_t first = 0; first < pool.to[2]; first += kColumns) {
      const int64_t count = std::min(kColumns, pool.to[2] - first);
      Interval inside[256];
      for (int64_t w = 0; w < pool.kernel[2]; ++w) {
        inside[w] = steps_inside(pool.coordinate(2, first, w), pool.stride[2], count, pool.from[2]);
      }
      pool_columns(pool, from, first, count, inside, out.as<T>() + start,
                   places.as<uint8_t>() + start);
    }
  }
}

// A window that lies wholly in the padding has no place, so places outside a plane are skipped.
template <class T>
void unpool_planes(const Pooling& pool, const View& gradient, const View& places, const View& out,
                   int64_t begin, int64_t end) {
  std::array<int64_t, 256> offsets{};
  const int64_t taps = places.dtype == DType::UInt8 ? pool.kernel.product() : 0;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t d = pool.coordinate(0, 0, tap / pool.kernel[2] / pool.kernel[1]);
    const int64_t h = pool.coordinate(1, 0, tap / pool.kernel[2] % pool.kernel[1]);
    const int64_t w = pool.coordinate(2, 0, tap % pool.kernel[2]);
    offsets[tap] = (d * pool.from[1] + h) * pool.from[2] + w;
  }
  const T* grad = gradient.as<T>();
  const int64_t inputs = pool.inputs;
  for (int64_t plane = begin; plane < end; ++plane) {
    T* sums = out.as<T>() + plane * inputs;
    std::fill_n(sums, inputs, T{0});
    int64_t i = plane * pool.outputs;
    const auto add = [&](int64_t at) {
      if (at >= 0 && at < inputs) sums[at] += grad[i];
    };
    for (; taps == 0 && i < (plane + 1) * pool.outputs; ++i) add(places.as<int64_t>()[i]);
    for (int64_t row = 0; taps > 0 && row < pool.to[0] * pool.to[1]; ++row) {
      const int64_t d = row / pool.to[1] * pool.stride[0];
      int64_t corner = (d * pool.from[1] + row % pool.to[1] * pool.stride[1]) * pool.from[2];
      for (const int64_t stop = i + pool.to[2]; i < stop; ++i, corner += pool.stride[2]) {
        add(corner + offsets[places.as<uint8_t>()[i]]);
      }
    }
  }
}

}  // namespace

void max_pool(const Context& ctx, const View& x, const Dims& size, const Dims& kernel,
              const Dims& stride, const Dims& padding, const Dims& dilation, bool /*indexed*/,
              const View& out, const View& places) {
  const Pooling pool(x, out, size.size(), kernel, stride, padding, dilation);
  const auto loop = ctx.dtype == DType::Float64 ? pool_planes<double> : pool_planes<float>;
  parallel_for(ctx, pool.planes, grain_for(pool.inputs),
               [&](int64_t begin, int64_t end) { loop(pool, x, out, places, begin, end); });
}

void max_pool_backward(const Context& ctx, const View& dy, const View& places, const Dims& size,
                       const Dims& kernel, const Dims& stride, const Dims& padding,
                       const Dims& dilation, const View& out) {
  const Pooling pool(out, dy, size.size(), kernel, stride, padding, dilation);
  const auto loop = ctx.dtype == DType::Float64 ? unpool_planes<double> : unpool_planes<float>;
  parallel_for(ctx, pool.planes, grain_for(pool.inputs),
               [&](int64_t begin, int64_t end) { loop(pool, dy, places, out, begin, end); });
}

}  // namespace wherry::kernels
