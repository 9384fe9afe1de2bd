// A short convolution of each channel along a token's ancestors. A thread takes a block of channels
// through the whole row, so no two threads add into one gradient.
#include <algorithm>
#include <array>

#include "generated/kernels/recurrent.h"
#include "kernels/recurrent/lineage.h"
#include "kernels/support/claim.h"
#include "kernels/support/convert.h"
#include "kernels/support/isa.h"
#include "schema/rules/recurrent.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/causal_conv.cpp"
#include <hwy/foreach_target.h>

// The targets are chosen above.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidest = 256;

template <class T>
using Row = std::array<T, kWidest>;
template <class T>
using RowForEachTap = std::array<Row<T>, rules::kMostTaps>;

template <class T>
HWY_INLINE void add_products(const T* a, const T* b, T* sums, int64_t count) {
#pragma omp simd
  for (int64_t c = 0; c < count; ++c) sums[c] += a[c] * b[c];
}

// Channels [first, first + count). Taps are numbered by how far back they reach.
template <class T>
struct Channels {
  Channels(const View& x, const View& weight, const View& state, const Lineage& lineage,
           int64_t first, int64_t count)
      : x(x), state(state), lineage(lineage), taps(weight.shape[1]), first(first), count(count) {
    for (int64_t back = 0; back < taps; ++back) {
      convert(weight.data + tap_index(back) * itemsize(weight.dtype), weight.dtype, taps,
              weights[back].data(), kDTypeOf<T>, 1, count);
    }
  }

  int64_t tap_index(int64_t back) const { return first * taps + taps - 1 - back; }
  int64_t index(const View& rows, int64_t batch, int64_t row) const {
    return batch * rows.strides[0] + row * rows.strides[1] + first;
  }

  // The rows are too far apart for the hardware to foresee.
  HWY_INLINE void fetch_ahead(const View& rows, int64_t batch, int64_t row) const {
    if (!rows) return;
    const int64_t size = itemsize(rows.dtype);
    const std::byte* data =
        rows.data + index(rows, batch, std::min(row + 2, rows.shape[1] - 1)) * size;
    for (int64_t at = 0; at < count * size; at += 64) __builtin_prefetch(data + at);
  }

  // Calls body(back, tensor, row) for the token and its ancestors, in x or in the state.
  template <class Body>
  HWY_INLINE void for_each_tap(int64_t token, const Body& body) const {
    int64_t back = 0;
    for (; back < taps && token >= 0; ++back, token = lineage.parent(token)) body(back, x, token);
    if (token != Lineage::kState || !state) return;
    for (int64_t row = taps - 2; back < taps; ++back, --row) body(back, state, row);
  }

  const View& x;
  const View& state;
  const Lineage& lineage;
  int64_t taps;
  int64_t first;
  int64_t count;
  RowForEachTap<T> weights;
};

template <class T>
void convolve(const View& x, const View& weight, const View& bias, const View& state,
              const Lineage& lineage, const View& out, const View& last, int64_t first,
              int64_t count) {
  const Channels<T> block(x, weight, state, lineage, first, count);
  Row<T> start{};
  Row<T> sums;
  Row<T> buffer;
  if (bias) std::copy_n(read_as(bias, first, count, buffer.data()), count, start.data());
  for (int64_t batch = 0; batch < x.shape[0]; ++batch) {
    const auto read = [&](const View& rows, int64_t row) {
      return read_as(rows, block.index(rows, batch, row), count, buffer.data());
    };
    for (int64_t token = 0; token < x.shape[1]; ++token) {
      for (const View* rows : {&x, &out}) block.fetch_ahead(*rows, batch, token);
      std::copy_n(start.data(), count, sums.data());
      block.for_each_tap(token, [&](int64_t back, const View& rows, int64_t row) HWY_ATTR {
        add_products(read(rows, row), block.weights[back].data(), sums.data(), count);
      });
      write_back(sums.data(), out, block.index(out, batch, token), count);
    }
    const int64_t kept = block.taps - 1;
    sums.fill(0);
    for (int64_t row = 0; row < kept; ++row) {
      write_back(sums.data(), last, block.index(last, batch, row), count);
    }
    block.for_each_tap(x.shape[1] - 1, [&](int64_t back, const View& rows, int64_t row) {
      if (back == kept) return;
      write_back(read(rows, row), last, block.index(last, batch, kept - 1 - back), count);
    });
  }
}

template <class T>
void differentiate(const View& grad, const View& x, const View& weight, const View& state,
                   const Lineage& lineage, const View& dx, const View& dweight, const View& dbias,
                   int64_t first, int64_t count) {
  const Channels<T> block(x, weight, state, lineage, first, count);
  RowForEachTap<T> weight_sums{};
  Row<T> bias_sums{};
  std::array<Row<T>, 2> buffers;
  for (int64_t batch = 0; batch < x.shape[0]; ++batch) {
    for (int64_t token = 0; token < x.shape[1]; ++token) {
      for (const View* rows : {&grad, &dx}) block.fetch_ahead(*rows, batch, token);
      if (dweight) block.fetch_ahead(x, batch, token);
      const T* dy = read_as(grad, block.index(grad, batch, token), count, buffers[0].data());
      if (dx) std::fill_n(dx.as<T>() + block.index(dx, batch, token), count, T{0});
      for (int64_t c = 0; dbias && c < count; ++c) bias_sums[c] += dy[c];
      block.for_each_tap(token, [&](int64_t back, const View& rows, int64_t row) HWY_ATTR {
        if (dx && &rows == &x) {
          T* sums = dx.as<T>() + block.index(dx, batch, row);
          add_products(dy, block.weights[back].data(), sums, count);
        }
        if (!dweight) return;
        const T* input = read_as(rows, block.index(rows, batch, row), count, buffers[1].data());
        add_products(dy, input, weight_sums[back].data(), count);
      });
    }
  }
  if (dbias) std::copy_n(bias_sums.data(), count, dbias.as<T>() + first);
  for (int64_t back = 0; dweight && back < block.taps; ++back) {
    convert(weight_sums[back].data(), dweight.dtype, 1, dweight.as<T>() + block.tap_index(back),
            dweight.dtype, block.taps, count);
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {
namespace {

int64_t lineage_bytes(const View& x) {
  Scratch counter;
  [[maybe_unused]] const Lineage lineage(counter, x.shape[1]);
  return counter.bytes();
}

// Calls body(lineage, first, count) for blocks of channels.
template <class Body>
void for_each_block(const Context& ctx, const View& x, const View& positions, const Body& body) {
  Scratch scratch(ctx);
  Lineage lineage(scratch, x.shape[1]);
  lineage.read(positions);
  const int64_t channels = x.shape[2];
  const int parts = parts_for(ctx, x.numel(), grain_for(4));
  const int64_t width =
      std::clamp<int64_t>(channels / (int64_t{2} * parts) / 16 * 16, 16, HWY_NAMESPACE::kWidest);
  claim_items(parts, ceil_div(channels, width), [&](int /*part*/, int64_t block) {
    body(lineage, block * width, std::min(width, channels - block * width));
  });
}

}  // namespace

int64_t causal_conv_scratch(const Context& /*ctx*/, const View& x, const View& /*weight*/,
                            const View& /*bias*/, const View& /*positions*/, const View& /*state*/,
                            const View& /*out*/, const View& /*last*/) {
  return lineage_bytes(x);
}

void causal_conv(const Context& ctx, const View& x, const View& weight, const View& bias,
                 const View& positions, const View& state, const View& out, const View& last) {
  const auto loop =
      x.dtype == DType::Float64 ? WHERRY_SIMD(convolve<double>) : WHERRY_SIMD(convolve<float>);
  for_each_block(ctx, x, positions, [&](const Lineage& lineage, int64_t first, int64_t count) {
    loop(x, weight, bias, state, lineage, out, last, first, count);
  });
}

int64_t causal_conv_backward_scratch(const Context& /*ctx*/, const View& /*grad*/, const View& x,
                                     const View& /*weight*/, const View& /*positions*/,
                                     const View& /*state*/, bool /*need_x*/, bool /*need_weight*/,
                                     bool /*need_bias*/, const View& /*dx*/,
                                     const View& /*dweight*/, const View& /*dbias*/) {
  return lineage_bytes(x);
}

void causal_conv_backward(const Context& ctx, const View& grad, const View& x, const View& weight,
                          const View& positions, const View& state, bool /*need_x*/,
                          bool /*need_weight*/, bool /*need_bias*/, const View& dx,
                          const View& dweight, const View& dbias) {
  const auto loop = x.dtype == DType::Float64 ? WHERRY_SIMD(differentiate<double>)
                                              : WHERRY_SIMD(differentiate<float>);
  for_each_block(ctx, x, positions, [&](const Lineage& lineage, int64_t first, int64_t count) {
    loop(grad, x, weight, state, lineage, dx, dweight, dbias, first, count);
  });
}

}  // namespace wherry::kernels
#endif
