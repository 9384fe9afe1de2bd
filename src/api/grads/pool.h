// The gradient of max_pool_backward.
#pragma once

#include "api/composite.h"

namespace wherry::ops {

// The elements of `planes`, whose last dimensions are `size`, at the places that max_pool found.
inline Tensor at_places(const Tensor& planes, const Tensor& places, const Dims& size,
                        const Dims& kernel, const Dims& stride, const Dims& padding,
                        const Dims& dilation) {
  const int64_t axes = size.size();
  Tensor index = places;
  if (places.dtype() == DType::UInt8) {
    index = zeros({}, DType::Int64);
    for (int64_t d = 0; d < axes; ++d) {
      const Tensor taps = div_floor(to(places, DType::Int64), kernel.from(d + 1).product());
      const int64_t count = places.size(d - axes);
      const Tensor corners = reshape(arange(count, -padding[d], stride[d], DType::Int64),
                                     Dims::filled(axes - d, 1).with(0, count));
      index = mul(index, size[d]) + corners + mul(remainder(taps, kernel[d]), dilation[d]);
    }
  }
  const Dims batch = places.shape().first(places.ndim() - axes);
  const Dims flat = batch + Dims{places.shape().from(batch.size()).product()};
  return reshape(gather(reshape(planes, batch + Dims{size.product()}), -1, reshape(index, flat)),
                 places.shape());
}

}  // namespace wherry::ops
