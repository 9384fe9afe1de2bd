// Checks for batch_norm.
#pragma once

#include "schema/rules/image.h"

namespace wherry::rules {

inline Dims channels_of(const View& x) { return {x.shape[1]}; }

inline void require_channels(const View& x, LayoutList per_channel) {
  require(x.ndim() >= 2, "expected [batch, channels, ...], but got {}", x.shape);
  require(x.shape.without(1).product() > 0, "the channels of {} have no values", x.shape);
  for (const Layouts& one : per_channel) {
    require_per_channel("weight, bias or statistic", one[0], x.shape[1]);
  }
}

inline void require_same_format(const View& grad, const View& x) {
  require(grad.shape == x.shape && is_channels_last(grad) == is_channels_last(x),
          "grad is {} with strides {}, but x is {} with strides {}", grad.shape, grad.strides,
          x.shape, x.strides);
}

}  // namespace wherry::rules
