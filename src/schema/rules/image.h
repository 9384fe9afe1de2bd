// What the ops on [batch, channels, ...] share.
#pragma once

#include "schema/rules.h"

namespace wherry::rules {

// The limit of strides, paddings and the like, so that no product of two overflows.
inline constexpr int64_t kLargestWindow = int64_t{1} << 30;

inline Dims channels_last_strides(const Dims& shape) {
  const Dims strides = contiguous_strides(shape.without(1) + Dims{shape[1]});
  return strides.without(-1).inserted(1, 1);
}

// As in PyTorch, only 4 and 5 dimensions have this format. What is contiguous as well has not.
inline bool is_channels_last(const Layout& x) {
  if (x.ndim() < 4 || x.ndim() > 5 || x.is_contiguous()) return false;
  const Dims strides = channels_last_strides(x.shape);
  for (int64_t dim = 0; dim < x.ndim(); ++dim) {
    if (x.shape[dim] != 1 && x.strides[dim] != strides[dim]) return false;
  }
  return true;
}

inline bool is_image(const Layout& x) { return x.is_contiguous() || is_channels_last(x); }

inline Dims image_strides(const Dims& shape, const Layout& model) {
  return is_channels_last(model) ? channels_last_strides(shape) : contiguous_strides(shape);
}

inline DType wide_float(LayoutList tensors) {
  const DType dtype = same_float(tensors);
  require(dtype >= DType::Float32, "expected float32 or float64, got {}", dtype);
  return dtype;
}

inline void require_per_channel(std::string_view name, const View& x, int64_t channels) {
  require(!x || x.shape == Dims{channels}, "there are {} channels, but the {} is {}", channels,
          name, x.shape);
}

inline void require_per_axis(std::string_view name, const Dims& values, int64_t axes,
                             int64_t least) {
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargestWindow; };
  require(values.size() == axes && std::all_of(values.begin(), values.end(), fits),
          "the {} must be {} numbers from {} to {}, but is {}", name, axes, least, kLargestWindow,
          values);
}

}  // namespace wherry::rules
