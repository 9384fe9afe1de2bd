// The shapes of convolutions.
#pragma once

#include "schema/rules/image.h"

namespace wherry::rules {

struct Geometry {
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups;
};

inline void require_convolvable(const Dims& x, const Dims& other, int64_t groups) {
  require(x.size() >= 3 && x.size() <= 5 && other.size() == x.size(),
          "{} and {} must both have 3, 4 or 5 dimensions", x, other);
  require(groups > 0, "groups must be positive, but is {}", groups);
}

inline Dims convolved_strides(const Dims& shape, const Layout& x) {
  return x.ndim() == 4 ? image_strides(shape, x) : contiguous_strides(shape);
}

inline Dims convolved(const Dims& x, const Dims& weight, const Geometry& geometry) {
  const auto& [stride, padding, dilation, groups] = geometry;
  require_convolvable(x, weight, groups);
  const int64_t axes = x.size() - 2;
  require_per_axis("kernel", weight.from(2), axes, 1);
  require_per_axis("stride", stride, axes, 1);
  require_per_axis("padding", padding, axes, 0);
  require_per_axis("dilation", dilation, axes, 1);
  require(weight[0] % groups == 0, "the weight {} does not split into {} groups", weight, groups);
  require(x[1] == checked_product(weight[1], groups),
          "with groups={} the weight {} takes {} channels, but the input {} has {}", groups, weight,
          checked_product(weight[1], groups), x, x[1]);
  Dims shape{x[0], weight[0]};
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t padded = checked_sum(x[2 + i], 2 * padding[i]);
    const int64_t reach = dilation[i] * (weight[2 + i] - 1) + 1;
    require(reach <= padded, "the kernel spans {}, but the input {} has only {} with its padding",
            reach, x, padded);
    shape.push_back((padded - reach) / stride[i] + 1);
  }
  return shape;
}

inline Dims unconvolved(const Dims& y, const Dims& weight, const Dims& size,
                        const Geometry& geometry) {
  require_convolvable(y, weight, geometry.groups);
  require_per_axis("result's size", size, y.size() - 2, 0);
  require(y[1] == weight[0], "the weight {} takes {} channels, but the input {} has {}", weight,
          weight[0], y, y[1]);
  const Dims x = Dims{y[0], checked_product(weight[1], geometry.groups)} + size;
  require(convolved(x, weight, geometry) == y, "{} does not convolve to {}", x, y);
  return x;
}

inline Dims weight_between(const Dims& x, const Dims& y, const Dims& kernel,
                           const Geometry& geometry) {
  require_convolvable(x, y, geometry.groups);
  const Dims weight = Dims{y[1], x[1] / geometry.groups} + kernel;
  require(convolved(x, weight, geometry) == y, "{} does not convolve to {}", x, y);
  return weight;
}

}  // namespace wherry::rules
