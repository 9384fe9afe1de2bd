#include "generated/kernels/loss.h"

#include <cmath>

#include "kernels/support/block_math.h"
#include "kernels/support/claim.h"
#include "kernels/support/scratch.h"
#include "schema/rules/loss.h"

namespace wherry::kernels {
namespace {

// A counted row's loss is the sum over classes of share * (lse - logit). Each class's share is
// `spread` times its weight, and the target has `own_share` on top of that.
struct Targets {
  const View& logits;
  const int64_t* ids;
  Lane weights;
  int64_t ignore_index;
  double smoothing;
  int64_t rows = logits.shape[0];
  int64_t classes = logits.shape[1];
  double spread = smoothing == 0 ? 0 : smoothing / static_cast<double>(classes);

  bool counts(int64_t row) const { return ids[row] != ignore_index; }
  double weight_of(int64_t id) const { return weights.data == nullptr ? 1 : weights.get(id); }
  double own_share(int64_t row) const { return (1 - smoothing) * weight_of(ids[row]); }
  Lane row_of(const View& x, int64_t row) const { return Lane(x, row * x.strides[0]); }

  // Checks the targets, and gives what the sum of the losses is divided by.
  double divisor(int64_t reduction) const {
    double total = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (!counts(row)) continue;
      require_index(ids[row] >= 0 && ids[row] < classes,
                    "Target {} is out of bounds: there are {} classes", ids[row], classes);
      total += weight_of(ids[row]);
    }
    return reduction == rules::kReduceMean ? total : 1;
  }

  double spread_total() const {
    if (smoothing == 0 || weights.data == nullptr) return smoothing;
    double total = 0;
    for (int64_t id = 0; id < classes; ++id) total += weights.get(id);
    return spread * total;
  }

  // body(row) for all rows. Threads claim a few at a time, since ignored rows come in runs.
  void for_rows(const Context& ctx, Callback<int64_t> body) const {
    const int64_t grain = grain_for(4 * classes);
    claim_items(parts_for(ctx, rows, grain), ceil_div(rows, grain), [&](int /*part*/, int64_t run) {
      for (int64_t row = run * grain; row < std::min((run + 1) * grain, rows); ++row) body(row);
    });
  }
};

// The sum over classes of weight * (top - logit).
template <class T>
double weighted_gaps(const Targets& targets, const Lane& logits, T top) {
  const BlockMath<T>& math = block_math<T>();
  LaneBuffer<T> gaps, buffer;
  double total = 0;
  for_lane_blocks(targets.classes, [&](int64_t first, int64_t count) {
    math.affine(logits.read(first, count, gaps), top, -1, 0, gaps.data(), count);
    const T* weights = targets.weights.read(first, count, buffer);
    total += weights ? math.dot(gaps.data(), weights, count) : math.sum(gaps.data(), count);
  });
  return total;
}

template <class T>
void row_losses(const Context& ctx, const Targets& targets, double* losses, T* lse) {
  const double spread_total = targets.spread_total();
  targets.for_rows(ctx, [&](int64_t row) {
    losses[row] = lse[row] = 0;
    if (!targets.counts(row)) return;
    const Lane logits = targets.row_of(targets.logits, row);
    const auto [top, sum] = exp_sum<T>(logits, targets.classes);
    const double log_sum = std::log(sum);
    lse[row] = static_cast<T>(top + log_sum);
    losses[row] = targets.own_share(row) * (top - logits.get(targets.ids[row]) + log_sum);
    if (targets.smoothing == 0) return;
    losses[row] += spread_total * log_sum +
                   targets.spread * weighted_gaps(targets, logits, static_cast<T>(top));
  });
}

template <class T>
void row_gradients(const Context& ctx, const Targets& targets, const View& grad, double divisor,
                   const T* lse, const View& out) {
  const BlockMath<T>& math = block_math<T>();
  const double spread_total = targets.spread_total();
  targets.for_rows(ctx, [&](int64_t row) {
    const Lane logits = targets.row_of(targets.logits, row), to = targets.row_of(out, row);
    if (!targets.counts(row)) {
      std::fill(to.at(0), to.at(targets.classes), std::byte{});
      return;
    }
    const double scale = grad.as<T>()[grad.ndim() == 0 ? 0 : row] / divisor;
    const auto own = static_cast<T>(scale * targets.own_share(row));
    const auto spread = static_cast<T>(scale * targets.spread);
    LaneBuffer<T> buffer, weight_buffer;
    for_lane_blocks(targets.classes, [&](int64_t first, int64_t count) {
      T* result = to.place(first, buffer);
      math.exp(logits.read(first, count, buffer), lse[row],
               own + static_cast<T>(scale * spread_total), result, count);
      if (targets.smoothing != 0 && targets.weights.data != nullptr) {
        math.add(result, targets.weights.read(first, count, weight_buffer), -spread, result, count);
      } else if (targets.smoothing != 0) {
        math.affine(result, spread, 1, 0, result, count);
      }
      const int64_t position = targets.ids[row] - first;
      if (position >= 0 && position < count) result[position] -= own;
      to.write(result, first, count);
    });
  });
}

}  // namespace

int64_t cross_entropy_scratch(const Context& /*ctx*/, const View& /*logits*/, const View& target,
                              const View& /*weight*/, int64_t /*reduction*/,
                              int64_t /*ignore_index*/, double /*label_smoothing*/,
                              const View& /*out*/, const View& /*lse*/) {
  return Scratch::bytes_of<double>(target.numel());
}

void cross_entropy(const Context& ctx, const View& logits, const View& target, const View& weight,
                   int64_t reduction, int64_t ignore_index, double label_smoothing, const View& out,
                   const View& lse) {
  const Targets targets{logits, target.as<int64_t>(), Lane(weight), ignore_index, label_smoothing};
  const double divisor = targets.divisor(reduction);
  auto* losses = Scratch(ctx).take<double>(targets.rows);
  with_lane_float(ctx.dtype, [&]<class T>(T) { row_losses(ctx, targets, losses, lse.as<T>()); });
  if (reduction == rules::kReduceNone) return Lane(out).write(losses, 0, targets.rows);
  Lane(out).set(0, block_math<double>().sum(losses, targets.rows) / divisor);
}

void cross_entropy_backward(const Context& ctx, const View& grad, const View& logits,
                            const View& target, const View& weight, const View& lse,
                            int64_t reduction, int64_t ignore_index, double label_smoothing,
                            const View& out) {
  const Targets targets{logits, target.as<int64_t>(), Lane(weight), ignore_index, label_smoothing};
  const double divisor = targets.divisor(reduction);
  with_lane_float(
      ctx.dtype, [&]<class T>(T) { row_gradients(ctx, targets, grad, divisor, lse.as<T>(), out); });
}

}  // namespace wherry::kernels
