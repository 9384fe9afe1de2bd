// Checks for layer_norm and rms_norm.
#pragma once

#include "schema/rules/row.h"

namespace wherry::rules {

inline void check_norm(const View& x, const View& weight, const View& bias) {
  require(x.ndim() >= 1, "x has no dimension to normalize");
  const Dims row{x.shape[-1]};
  require(!weight || weight.shape == row, "x is {}, so the weight must be {}, but is {}", x.shape,
          row, weight.shape);
  require(!bias || bias.shape == row, "x is {}, so the bias must be {}, but is {}", x.shape, row,
          bias.shape);
  require_mixable(x, {weight, bias});
}

inline void check_norm_results(const View& grad, const View& x, const View& mean,
                               const View& rstd) {
  require_layout("grad", grad, x.shape, x.dtype);
  require_layout("rstd", rstd, x.shape.without(-1), accumulator(x.dtype));
  if (mean) require_layout("mean", mean, rstd.shape, rstd.dtype);
}

}  // namespace wherry::rules
