// Checks for cross-entropy.
#pragma once

#include "schema/rules/row.h"

namespace wherry::rules {

inline constexpr int64_t kReduceNone = 0;
inline constexpr int64_t kReduceMean = 1;
inline constexpr int64_t kReduceSum = 2;

inline Dims loss_shape(const View& target, int64_t reduction) {
  return reduction == kReduceNone ? target.shape : Dims();
}

inline void check_cross_entropy(const View& logits, const View& target, const View& weight,
                                int64_t reduction, double label_smoothing) {
  require(logits.ndim() == 2 && target.ndim() == 1,
          "expected logits [rows, classes] and a target [rows], but got {} and {}", logits.shape,
          target.shape);
  require_value(logits.shape[0] == target.shape[0],
                "the batch sizes differ: the logits are {} and the target is {}", logits.shape,
                target.shape);
  require(target.dtype == DType::Int64, "class indices must be int64, but the target is {}",
          target);
  require(!weight || weight.shape == Dims{logits.shape[1]},
          "the weight is {}, but there are {} classes", weight.shape, logits.shape[1]);
  require_mixable(logits, {weight});
  require_value(reduction >= kReduceNone && reduction <= kReduceSum, "{} is not a reduction",
                reduction);
  require(label_smoothing >= 0 && label_smoothing <= 1,
          "label_smoothing must be between 0 and 1, but is {}", label_smoothing);
}

inline void check_loss_results(const View& grad, const View& logits, const View& target,
                               const View& lse, int64_t reduction) {
  require_layout("grad", grad, loss_shape(target, reduction), accumulator(logits.dtype));
  require_layout("lse", lse, target.shape, accumulator(logits.dtype));
}

}  // namespace wherry::rules
