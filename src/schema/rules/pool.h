// Checks for pooling and resizing.
#pragma once

#include "schema/rules/image.h"

namespace wherry::rules {

struct Windows {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
};

inline Dims resized(const Dims& shape, const Dims& size) {
  return shape.first(shape.size() - size.size()) + size;
}

inline void require_windows(const Dims& x, const Dims& size, const Windows& windows) {
  const int64_t axes = size.size();
  require(axes >= 1 && axes <= 3 && axes <= x.size(), "cannot pool {} to {}", x, size);
  require_per_axis("input's size", x.from(x.size() - axes), axes, 1);
  require_per_axis("result's size", size, axes, 0);
  if (windows.kernel.empty()) return;
  require_per_axis("kernel", windows.kernel, axes, 1);
  require_per_axis("stride", windows.stride, axes, 1);
  require_per_axis("padding", windows.padding, axes, 0);
  require_per_axis("dilation", windows.dilation, axes, 1);
}

inline DType place_type(const Dims& kernel, bool indexed) {
  return indexed || kernel.empty() || kernel.product() > 256 ? DType::Int64 : DType::UInt8;
}

inline void require_places(const View& grad, const View& places, const Dims& size,
                           const Windows& windows) {
  require(size.size() <= grad.ndim(), "cannot pool {} to {}", size, grad.shape);
  require_windows(size, grad.shape.from(grad.ndim() - size.size()), windows);
  const bool typed =
      places.dtype == DType::Int64 || places.dtype == place_type(windows.kernel, false);
  require(typed && places.shape == grad.shape, "the places {} are not those of {}", places, grad);
}

inline void require_resizable(const View& x, int64_t dim, int64_t size) {
  require_per_axis("size before and after", {x.size(dim), size}, 2, 1);
}

inline void require_average(const View& x, int64_t dim, int64_t size, int64_t kernel,
                            int64_t stride, int64_t padding, int64_t divisor) {
  require_resizable(x, dim, size);
  require_per_axis("kernel, stride and padding", {kernel, stride, padding}, 3, 0);
  require(divisor >= 0 && divisor <= 2, "no divisor {}", divisor);
}

}  // namespace wherry::rules
