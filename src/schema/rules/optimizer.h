// Checks for optimizer updates.
#pragma once

#include "schema/rules/row.h"

namespace wherry::rules {

// The elements of a quantized moment that share a scale.
inline constexpr int64_t kQuantizedBlock = 256;

inline void check_update(const View& param, LayoutList alike, LayoutList numbers) {
  require_mixable(param, alike);
  for (const Layouts& list : alike) {
    require(list[0].shape == param.shape, "the parameter is {}, but its gradient or state is {}",
            param.shape, list[0].shape);
  }
  for (const Layouts& list : numbers) {
    require(!list[0] || (list[0].numel() == 1 && list[0].ndim() <= param.ndim()),
            "the step and the gradient's scale must be single numbers, but got {}", list[0]);
  }
}

inline void check_quantized(const View& param, const View& codes, const View& scales) {
  const int64_t blocks = (param.numel() + kQuantizedBlock - 1) / kQuantizedBlock;
  require(param.dtype != DType::Float64, "8-bit moments do not suit a float64 parameter");
  require_layout("a moment's codes", codes, param.shape, DType::UInt8);
  require_layout("a moment's scales", scales, {blocks}, DType::Float32);
}

}  // namespace wherry::rules
