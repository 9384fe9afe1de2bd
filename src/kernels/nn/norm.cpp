#include "generated/kernels/norm.h"

#include <cmath>

#include "kernels/nn/norm_blocks.h"
#include "kernels/support/block_math.h"
#include "kernels/support/scratch.h"

namespace wherry::kernels {
namespace {

// Sums over rows move to float64 this often, so that their error does not grow with the batch.
constexpr int64_t kRowsBetweenCarries = 64;

int64_t row_grain(const View& x) { return grain_for(4 * x.shape[-1]); }

// Without `mean`, rows are not centered.
template <class T>
void normalize(const Context& ctx, const View& x, const View& weight, const View& bias, double eps,
               const View& out, const View& mean, const View& rstd) {
  const int64_t width = x.shape[-1];
  const BlockMath<T>& math = block_math<T>();
  const NormLoops<T> loops = norm_loops<T>();
  parallel_for(ctx, rstd.numel(), row_grain(x), [&](int64_t begin, int64_t end) {
    LaneBuffer<T> buffer, weights, biases;
    for (int64_t row = begin; row < end; ++row) {
      const Lane from(x, row * width), to(out, row * width);
      const T* whole = width <= kLaneBlock ? from.read(0, width, buffer) : nullptr;
      const auto read = [&](int64_t i, int64_t n) {
        return whole != nullptr ? whole : from.read(i, n, buffer);
      };
      double total = 0, squares = 0;
      if (mean) {
        for_lane_blocks(width, [&](int64_t i, int64_t n) { total += math.sum(read(i, n), n); });
      }
      const auto center = static_cast<T>(total / static_cast<double>(width));
      for_lane_blocks(
          width, [&](int64_t i, int64_t n) { squares += math.squares(read(i, n), center, n); });
      const auto scale = static_cast<T>(1 / std::sqrt(squares / static_cast<double>(width) + eps));
      for_lane_blocks(width, [&](int64_t i, int64_t n) {
        T* result = to.place(i, buffer);
        loops.forward({read(i, n), Lane(weight).read(i, n, weights), center, scale, n},
                      Lane(bias).read(i, n, biases), result);
        to.write(result, i, n);
      });
      if (mean) mean.as<T>()[row] = center;
      rstd.as<T>()[row] = scale;
    }
  });
}

// The gradient of a weight or bias: each thread sums its own rows, and the sums are added in order.
template <class T>
class ColumnSums {
 public:
  ColumnSums(Scratch& scratch, const View& result, int parts)
      : result_(result), parts_(parts), width_(result ? ceil_div(result.numel(), 16) * 16 : 0) {
    recent_ = scratch.take<T>(parts * width_);
    totals_ = scratch.take<double>(parts * width_);
  }

  bool empty() const { return !result_; }
  T* recent(int part, int64_t first) const {
    return result_ ? recent_ + part * width_ + first : nullptr;
  }
  void start(int part) const {
    std::fill_n(recent(part, 0), width_, T{});
    std::fill_n(totals_ + part * width_, width_, 0.0);
  }
  void carry(int part) const {
    block_math<T>().accumulate(recent(part, 0), totals_ + part * width_, width_);
    std::fill_n(recent(part, 0), width_, T{});
  }
  void finish() const {
    if (!result_) return;
    for (int part = 1; part < parts_; ++part) {
      block_math<double>().accumulate(totals_ + part * width_, totals_, width_);
    }
    Lane(result_).write(totals_, 0, result_.numel());
  }

 private:
  const View& result_;
  int parts_;
  int64_t width_;  // Padded, so that threads share no cache line.
  T* recent_;
  double* totals_;
};

template <class T>
void differentiate(const Context& ctx, const View& grad, const View& x, const View& weight,
                   const View& mean, const View& rstd, const View& dx, const ColumnSums<T>& dweight,
                   const ColumnSums<T>& dbias) {
  const int64_t width = x.shape[-1];
  const NormLoops<T> loops = norm_loops<T>();
  const auto rows = [&](int part, int64_t begin, int64_t end) {
    LaneBuffer<T> grads, values, weights;
    dweight.start(part);
    dbias.start(part);
    for (int64_t row = begin; row < end; ++row) {
      NormBlock<T> block{nullptr, nullptr, mean ? mean.as<T>()[row] : 0, rstd.as<T>()[row], 0};
      const T* g = nullptr;
      const auto read = [&](int64_t i, int64_t n) {
        g = Lane(grad, row * width).read(i, n, grads);
        block.x = Lane(x, row * width).read(i, n, values);
        block.weight = Lane(weight).read(i, n, weights);
        block.n = n;
      };
      double offset = 0, slope = 0;
      for_lane_blocks(width, [&](int64_t i, int64_t n) {
        read(i, n);
        const auto sums = loops.sums(block, g, dweight.recent(part, i), dbias.recent(part, i));
        offset += mean ? sums[0] / static_cast<double>(width) : 0;
        slope += sums[1] / static_cast<double>(width);
      });
      for_lane_blocks(dx ? width : 0, [&](int64_t i, int64_t n) {
        if (n < width) read(i, n);
        const Lane to(dx, row * width);
        T* result = to.place(i, grads);
        loops.backward(block, g, static_cast<T>(offset), static_cast<T>(slope), result);
        to.write(result, i, n);
      });
      if (row + 1 == end || (row + 1) % kRowsBetweenCarries == 0) {
        dweight.carry(part);
        dbias.carry(part);
      }
    }
  };
  if (dweight.empty() && dbias.empty()) {
    // With no sums whose order matters, any thread may take any rows.
    return parallel_for(ctx, rstd.numel(), row_grain(x),
                        [&](int64_t begin, int64_t end) { rows(0, begin, end); });
  }
  parallel_parts(ctx, rstd.numel(), row_grain(x), rows);
  dweight.finish();
  dbias.finish();
}

}  // namespace

void layer_norm(const Context& ctx, const View& x, const View& weight, const View& bias, double eps,
                const View& out, const View& mean, const View& rstd) {
  with_lane_float(ctx.dtype,
                  [&]<class T>(T) { normalize<T>(ctx, x, weight, bias, eps, out, mean, rstd); });
}

void rms_norm(const Context& ctx, const View& x, const View& weight, double eps, const View& out,
              const View& rstd) {
  layer_norm(ctx, x, weight, View(), eps, out, View(), rstd);
}

int64_t norm_backward_scratch(const Context& ctx, const View& /*grad*/, const View& x,
                              const View& /*weight*/, const View& /*mean*/, const View& rstd,
                              bool /*need_x*/, bool /*need_weight*/, bool /*need_bias*/,
                              const View& /*dx*/, const View& dweight, const View& dbias) {
  Scratch scratch;
  const int parts = parts_for(ctx, rstd.numel(), row_grain(x));
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    const ColumnSums<T> weights(scratch, dweight, parts), biases(scratch, dbias, parts);
  });
  return scratch.bytes();
}

void norm_backward(const Context& ctx, const View& grad, const View& x, const View& weight,
                   const View& mean, const View& rstd, bool /*need_x*/, bool /*need_weight*/,
                   bool /*need_bias*/, const View& dx, const View& dweight, const View& dbias) {
  Scratch scratch(ctx);
  const int parts = parts_for(ctx, rstd.numel(), row_grain(x));
  with_lane_float(ctx.dtype, [&]<class T>(T) {
    const ColumnSums<T> weights(scratch, dweight, parts), biases(scratch, dbias, parts);
    differentiate(ctx, grad, x, weight, mean, rstd, dx, weights, biases);
  });
}

}  // namespace wherry::kernels
