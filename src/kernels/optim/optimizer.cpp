#include "generated/kernels/optimizer.h"

#include <cmath>

#include "kernels/optim/moment_codes.h"
#include "kernels/optim/update_blocks.h"
#include "kernels/support/lane.h"

namespace wherry::kernels {
namespace {

enum class Method : uint8_t { Descent, Adam };

// The parameter, then its state.
using Updated = std::array<const View*, kMaxUpdated>;

template <class T>
void update_as(const Context& ctx, Method method, const UpdateRule& rule, const View& grad,
               const Updated& from, const Updated& to) {
  // The steps of `from`, of `to`, and of the gradient.
  using Loops = Grid<2 * kMaxUpdated + 1>;
  const size_t count = std::find(from.begin(), from.end(), nullptr) - from.begin();
  Loops grid;
  for (const int64_t dim : dims_by_stride(*to[0])) {
    Loops::Offsets steps{};
    for (size_t k = 0; k < count; ++k) {
      steps[k] = from[k]->strides[dim];
      steps[kMaxUpdated + k] = to[k]->strides[dim];
    }
    steps.back() = grad.strides[dim];
    grid.add(grad.shape[dim], steps);
  }
  const auto loop = method == Method::Adam ? update_loops<T>().adam : update_loops<T>().descend;
  // Each element waits for several arrays that no cache holds, so even an adapter is worth sharing.
  parallel_for(ctx, grid.count(), grain_for(24), [&](int64_t begin, int64_t end) {
    std::array<LaneBuffer<T>, kMaxUpdated + 1> buffers;
    grid.for_runs(begin, end, kLaneBlock, [&](const Loops::Offsets& at, int64_t n) {
      const auto lane = [&](const View& x, size_t k) {
        return Lane(x, at[k], grid.inner().steps[k]);
      };
      UpdateBlock<T> block{lane(grad, 2 * kMaxUpdated).read(0, n, buffers.back()), {}, {}, n};
      for (size_t k = 0; k < count; ++k) {
        block.from[k] = lane(*from[k], k).read(0, n, buffers[k]);
        block.to[k] = lane(*to[k], kMaxUpdated + k).place(0, buffers[k]);
      }
      loop(rule, block);
      for (size_t k = 0; k < count; ++k) lane(*to[k], kMaxUpdated + k).write(block.to[k], 0, n);
    });
  });
}

void update(const Context& ctx, Method method, const UpdateRule& rule, const View& grad,
            const Updated& from, const Updated& to) {
  with_lane_float(ctx.dtype, [&]<class T>(T) { update_as<T>(ctx, method, rule, grad, from, to); });
}

UpdateRule descent_rule(const View& grad_scale, double lr, double weight_decay, bool maximize) {
  const double scale = grad_scale ? Lane(grad_scale).get(0) : 1;
  return {.grad_scale = maximize ? -scale : scale, .decay = weight_decay, .rate = lr};
}

UpdateRule adam_rule(const View& step, const View& grad_scale, double lr, double beta1,
                     double beta2, double eps, double weight_decay, bool decoupled, bool maximize) {
  const double count = Lane(step).get(0);
  UpdateRule rule = descent_rule(grad_scale, lr / (1 - std::pow(beta1, count)),
                                 decoupled ? 0 : weight_decay, maximize);
  rule.shrink = decoupled ? 1 - lr * weight_decay : 1;
  rule.taken = 1 - beta1;
  rule.beta2 = beta2;
  rule.correction = 1 / std::sqrt(1 - std::pow(beta2, count));
  rule.eps = eps;
  return rule;
}

CodedMoment read_coded(const View& codes, const View& scales, int64_t block, int64_t count) {
  CodedMoment moment{.scale = scales.as<float>()[block]};
  std::copy_n(codes.as<uint8_t>() + block * rules::kQuantizedBlock, count, moment.codes.data());
  return moment;
}

void write_coded(const CodedMoment& moment, const View& codes, const View& scales, int64_t block,
                 int64_t count) {
  scales.as<float>()[block] = moment.scale;
  std::copy_n(moment.codes.data(), count, codes.as<uint8_t>() + block * rules::kQuantizedBlock);
}

}  // namespace

void sgd_update(const Context& ctx, const View& param, const View& grad, const View& grad_scale,
                double lr, double weight_decay, bool maximize, const View& out) {
  update(ctx, Method::Descent, descent_rule(grad_scale, lr, weight_decay, maximize), grad, {&param},
         {&out});
}

void momentum_update(const Context& ctx, const View& param, const View& grad, const View& velocity,
                     const View& step, const View& grad_scale, double lr, double momentum,
                     double dampening, double weight_decay, bool nesterov, bool maximize,
                     const View& out, const View& new_velocity) {
  UpdateRule rule = descent_rule(grad_scale, lr, weight_decay, maximize);
  rule.kept = momentum;
  rule.taken = step && Lane(step).get(0) <= 1 ? 1 : 1 - dampening;
  rule.nesterov = nesterov;
  update(ctx, Method::Descent, rule, grad, {&param, &velocity}, {&out, &new_velocity});
}

void adam_update(const Context& ctx, const View& param, const View& grad, const View& exp_avg,
                 const View& exp_avg_sq, const View& step, const View& grad_scale, double lr,
                 double beta1, double beta2, double eps, double weight_decay, bool decoupled,
                 bool maximize, const View& out, const View& new_avg, const View& new_avg_sq) {
  update(ctx, Method::Adam,
         adam_rule(step, grad_scale, lr, beta1, beta2, eps, weight_decay, decoupled, maximize),
         grad, {&param, &exp_avg, &exp_avg_sq}, {&out, &new_avg, &new_avg_sq});
}

void amsgrad_update(const Context& ctx, const View& param, const View& grad, const View& exp_avg,
                    const View& exp_avg_sq, const View& max_avg_sq, const View& step,
                    const View& grad_scale, double lr, double beta1, double beta2, double eps,
                    double weight_decay, bool decoupled, bool maximize, const View& out,
                    const View& new_avg, const View& new_avg_sq, const View& new_max) {
  update(ctx, Method::Adam,
         adam_rule(step, grad_scale, lr, beta1, beta2, eps, weight_decay, decoupled, maximize),
         grad, {&param, &exp_avg, &exp_avg_sq, &max_avg_sq},
         {&out, &new_avg, &new_avg_sq, &new_max});
}

void adam8bit_update(const Context& ctx, const View& param, const View& grad, const View& avg_codes,
                     const View& avg_scales, const View& sq_codes, const View& sq_scales,
                     const View& step, const View& grad_scale, double lr, double beta1,
                     double beta2, double eps, double weight_decay, bool maximize, const View& out,
                     const View& new_avg_codes, const View& new_avg_scales,
                     const View& new_sq_codes, const View& new_sq_scales) {
  constexpr int64_t kSize = rules::kQuantizedBlock;
  const UpdateRule rule =
      adam_rule(step, grad_scale, lr, beta1, beta2, eps, weight_decay, true, maximize);
  const auto turn = static_cast<uint32_t>(std::fmin(std::fmax(Lane(step).get(0), 0), 4e9));
  const auto adam = update_loops<float>().adam;
  const int64_t total = param.numel();
  parallel_for(ctx, avg_scales.numel(), grain_for(8 * kSize), [&](int64_t begin, int64_t end) {
    LaneBuffer<float> params, grads;
    BlockMoments moments;
    float* averages = moments.average.data();
    float* squares = moments.square.data();
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * kSize, n = std::min(kSize, total - first);
      CodedMoment average = read_coded(avg_codes, avg_scales, block, n);
      CodedMoment square = read_coded(sq_codes, sq_scales, block, n);
      decode_moments(average, square, moments);
      float* result = Lane(out).place(first, params);
      adam(rule, {Lane(grad).read(first, n, grads),
                  {Lane(param).read(first, n, params), averages, squares},
                  {result, averages, squares},
                  n});
      Lane(out).write(result, first, n);
      encode_moments(moments, turn, average, square);
      write_coded(average, new_avg_codes, new_avg_scales, block, n);
      write_coded(square, new_sq_codes, new_sq_scales, block, n);
    }
  });
}

}  // namespace wherry::kernels
