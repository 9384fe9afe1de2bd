// One convolution, and the methods that compute it. Each takes images that are contiguous or
// channels-last, and moves them to the layout it needs a piece at a time, within its scratch.
#pragma once

#include "core/kernel_context.h"

namespace wherry::kernels {

// y = convolution(x, weight) + bias. Where x or the weight is computed, y is a gradient.
struct Convolution {
  enum class Result : uint8_t { Y, X, Weight };

  Result result;
  View x;
  View weight;
  View bias;
  View y;
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups;
};

// sums += terms, for the parts of a weight's gradient.
void add_floats(const Context& ctx, const float* terms, int64_t count, float* sums);

// Plain loops, for float64 and for empty operands.
void convolve_directly(const Context& ctx, const Convolution& conv);

// Any float32 convolution.
int64_t onednn_scratch(const Context& ctx, const Convolution& conv);
void convolve_with_onednn(const Context& ctx, const Convolution& conv);

// Float32 1 x 1 convolutions of contiguous images.
bool is_pointwise(const Convolution& conv);
int64_t pointwise_scratch(const Context& ctx, const Convolution& conv);
void convolve_pointwise(const Context& ctx, const Convolution& conv);

// Float32 3 x 3 convolutions, in a quarter of the multiplications.
bool winograd_pays(const Convolution& conv);
int64_t winograd_scratch(const Context& ctx, const Convolution& conv);
void convolve_with_winograd(const Context& ctx, const Convolution& conv);

}  // namespace wherry::kernels
