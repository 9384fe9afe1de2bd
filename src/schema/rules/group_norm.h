// Checks for group_norm.
#pragma once

#include "schema/rules/image.h"
#include "schema/rules/row.h"

namespace wherry::rules {

inline void check_groups(const View& x, const View& weight, const View& bias, int64_t groups) {
  require(x.ndim() >= 2, "expected [batch, channels, ...], but got {}", x.shape);
  require(groups > 0 && x.shape[1] % groups == 0, "{} channels do not make {} equal groups",
          x.shape[1], groups);
  require(x.shape.from(1).product() > 0, "the groups of {} have no values", x.shape);
  require_per_channel("weight", weight, x.shape[1]);
  require_per_channel("bias", bias, x.shape[1]);
}

inline void check_group_results(const View& grad, const View& x, const View& mean,
                                const View& rstd) {
  require_layout("grad", grad, x.shape, x.dtype);
  require_layout("mean", mean, {x.shape[0], mean.shape[1]}, x.dtype);
  require_layout("rstd", rstd, mean.shape, x.dtype);
}

}  // namespace wherry::rules
