// Inference for ops/copy.yaml.
#pragma once

#include <cmath>
#include <limits>

#include "schema/shape_checks.h"

namespace wherry::rules {

// As in PyTorch, uint8 takes small negative numbers, which wrap, and floats take infinities.
inline void require_fits(Scalar value, DType dtype) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  constexpr std::array<double, kDTypeCount> kGreatest{
      kAny, 255, 0x1p31 - 1, 0x1p63, 65504, 0x1.fep127, std::numeric_limits<float>::max(), kAny};
  const double number = value.as<double>();
  const double greatest = kGreatest.at(static_cast<size_t>(dtype));
  const bool fits = std::isfinite(number) ? std::abs(number) <= greatest ||
                                                (dtype == DType::Int32 && number == -0x1p31)
                                          : is_floating(dtype) || dtype == DType::Bool;
  require(fits, "the value {} cannot be converted to {} without overflow", number, dtype);
}

inline Dims joined_shape(std::span<const View> tensors, int64_t dim) {
  const View& first = tensors.front();
  require(first.ndim() > 0, "tensors without dimensions cannot be joined; use stack");
  int64_t length = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const View& x = tensors[i];
    require(x.ndim() == first.ndim() && x.shape.without(dim) == first.shape.without(dim),
            "sizes must match except in dimension {}: tensor 0 is {} and tensor {} is {}", dim,
            first.shape, i, x.shape);
    length = checked_sum(length, x.shape[dim]);
  }
  return first.shape.with(dim, length);
}

// Images that all have their channels last keep them so.
inline Dims joined_strides(std::span<const View> tensors, const Dims& shape) {
  const bool channels_last = std::all_of(tensors.begin(), tensors.end(), [](const View& x) {
    return x.ndim() >= 4 && x.strides[1] == 1 && !x.is_contiguous();
  });
  if (!channels_last) return contiguous_strides(shape);
  const Dims strides = contiguous_strides(shape.without(1) + Dims{shape[1]});
  return strides.first(-1).inserted(1, 1);
}

}  // namespace wherry::rules
