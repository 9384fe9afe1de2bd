#include "generated/kernels/copy.h"

#include <cstring>

#include "kernels/pointwise/elementwise.h"
#include "kernels/support/convert.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {
namespace {

// T is double, or uint64_t for integers, which wrap.
template <class T>
void count_up(const Context& ctx, Scalar start, Scalar step, const View& out) {
  constexpr DType kType = std::is_same_v<T, double> ? DType::Float64 : DType::Int64;
  constexpr int64_t kBlock = 512;
  const T first = start.as<T>();
  const T stride = step.as<T>();
  parallel_for(ctx, out.numel(), grain_for(2), [&](int64_t begin, int64_t end) {
    std::array<T, kBlock> values;
    for (int64_t at = begin; at < end; at += kBlock) {
      const int64_t count = std::min(kBlock, end - at);
      for (int64_t i = 0; i < count; ++i) values[i] = first + static_cast<T>(at + i) * stride;
      convert(values.data(), kType, out.data + at * itemsize(out.dtype), out.dtype, count);
    }
  });
}

enum class Side : uint8_t { Lower, Upper };

void keep_triangle(const Context& ctx, const View& x, Side side, int64_t diagonal,
                   const View& out) {
  copy_elements(ctx, x, out);
  const int64_t rows = out.shape[-2];
  const int64_t columns = out.shape[-1];
  const int64_t size = itemsize(out.dtype);
  // The first column to the right of the cut, in row 0.
  const int64_t cut = std::clamp(diagonal, -rows, columns) + (side == Side::Lower ? 1 : 0);
  parallel_for(ctx, out.numel() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t left = std::clamp<int64_t>(row % rows + cut, 0, columns);
      std::byte* data = out.data + row * columns * size;
      if (side == Side::Lower) {
        std::memset(data + left * size, 0, (columns - left) * size);
      } else {
        std::memset(data, 0, left * size);
      }
    }
  });
}

}  // namespace

void copy(const Context& ctx, const View&, const View& src, const View& out) {
  copy_elements(ctx, src, out);
}

void cast(const Context& ctx, const View& x, DType, const View& out) { copy_elements(ctx, x, out); }

void full(const Context& ctx, const Dims&, Scalar value, DType, const View& out) {
  copy_elements(ctx, Number(value), out);
}

void arange(const Context& ctx, int64_t, Scalar start, Scalar step, DType, const View& out) {
  if (is_floating(start.dtype()) || is_floating(step.dtype())) {
    count_up<double>(ctx, start, step, out);
  } else {
    count_up<uint64_t>(ctx, start, step, out);
  }
}

void cat(const Context& ctx, std::span<const View> tensors, int64_t dim, const View& out) {
  View part = out;
  for (const View& x : tensors) {
    part.shape[dim] = x.shape[dim];
    copy_elements(ctx, x, part);
    part.data += x.shape[dim] * out.strides[dim] * itemsize(out.dtype);
  }
}

void flip(const Context& ctx, const View& x, const Dims& dims, const View& out) {
  View reversed = x;
  for (int64_t dim = 0; dim < x.ndim(); ++dim) {
    if (!dims.contains(dim)) continue;
    reversed.data += (x.shape[dim] - 1) * x.strides[dim] * itemsize(x.dtype);
    reversed.strides[dim] = -x.strides[dim];
  }
  copy_elements(ctx, reversed, out);
}

void tril(const Context& ctx, const View& x, int64_t diagonal, const View& out) {
  keep_triangle(ctx, x, Side::Lower, diagonal, out);
}

void triu(const Context& ctx, const View& x, int64_t diagonal, const View& out) {
  keep_triangle(ctx, x, Side::Upper, diagonal, out);
}

}  // namespace wherry::kernels
