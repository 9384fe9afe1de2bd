// Rotary position embeddings.
#include <algorithm>
#include <array>

#include "generated/kernels/attention.h"
#include "kernels/support/convert.h"
#include "kernels/support/isa.h"
#include "kernels/support/parallel.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/rope.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 128;

// The results may lie on x and y.
template <class T>
void turn(const T* x, const T* y, const T* cos, const T* sin, T sign, int64_t count, T* new_x,
          T* new_y) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; i + kLanes <= count; i += kLanes) {
      const Floats a = load(x + i);
      const Floats b = load(y + i);
      const Floats c = load(cos + i);
      const Floats s = hn::Mul(load(sin + i), splat(sign));
      store(hn::NegMulAdd(b, s, hn::Mul(a, c)), new_x + i);
      store(hn::MulAdd(a, s, hn::Mul(b, c)), new_y + i);
    }
  }
  for (; i < count; ++i) {
    const T a = x[i];
    const T b = y[i];
    new_x[i] = a * cos[i] - b * sign * sin[i];
    new_y[i] = b * cos[i] + a * sign * sin[i];
  }
}

}  // namespace

// Every head at one position of one batch row.
template <class T>
void rotate_position(const View& x, const View& cos, const View& sin, bool inverse, const View& out,
                     int64_t batch, int64_t position) {
  const int64_t half = cos.shape[-1];
  const auto start_of = [&](const View& heads, int64_t head) {
    return batch * heads.strides[0] + head * heads.strides[1] + position * heads.strides[2];
  };
  const int64_t size = itemsize(x.dtype);
  const int64_t kept = x.shape[3] - 2 * half;
  for (int64_t head = 0; kept > 0 && out.data != x.data && head < x.shape[1]; ++head) {
    std::copy_n(x.data + (start_of(x, head) + 2 * half) * size, kept * size,
                out.data + (start_of(out, head) + 2 * half) * size);
  }
  std::array<std::array<T, kChunk>, 4> buffers;
  for (int64_t first = 0; first < half; first += kChunk) {
    const int64_t count = std::min(kChunk, half - first);
    const auto angles = [&](const View& table, T* buffer) {
      const int64_t start = table.ndim() == 3 && table.shape[0] > 1 ? batch * table.strides[0] : 0;
      return read_as(table, start + position * table.strides[-2] + first, count, buffer);
    };
    const T* cosines = angles(cos, buffers[0].data());
    const T* sines = angles(sin, buffers[1].data());
    for (int64_t head = 0; head < x.shape[1]; ++head) {
      const int64_t from = start_of(x, head);
      const int64_t to = start_of(out, head);
      T* new_x = write_as(out, to + first, buffers[2].data());
      T* new_y = write_as(out, to + half + first, buffers[3].data());
      turn(read_as(x, from + first, count, buffers[2].data()),
           read_as(x, from + half + first, count, buffers[3].data()), cosines, sines,
           static_cast<T>(inverse ? -1 : 1), count, new_x, new_y);
      if (out.dtype == kDTypeOf<T>) continue;
      write_back(new_x, out, to + first, count);
      write_back(new_y, out, to + half + first, count);
    }
  }
}

}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

void rope(const Context& ctx, const View& x, const View& cos, const View& sin, bool inverse,
          const View& out) {
  const auto rotate = x.dtype == DType::Float64 ? WHERRY_SIMD(rotate_position<double>)
                                                : WHERRY_SIMD(rotate_position<float>);
  const int64_t length = x.shape[2];
  parallel_for(ctx, x.shape[0] * length, grain_for(4 * x.shape[1] * x.shape[3]),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   rotate(x, cos, sin, inverse, out, row / length, row % length);
                 }
               });
}

}  // namespace wherry::kernels
#endif
