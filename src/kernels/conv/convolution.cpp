// Chooses the method for each convolution.
#include "generated/kernels/convolution.h"

#include "kernels/conv/convolution.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {
namespace {

using Result = Convolution::Result;

bool needs_plain_loops(const Convolution& conv) {
  return conv.x.dtype != DType::Float32 || conv.x.numel() == 0 || conv.y.numel() == 0;
}

int64_t scratch_for(const Context& ctx, const Convolution& conv) {
  if (needs_plain_loops(conv)) return 0;
  if (is_pointwise(conv)) return pointwise_scratch(ctx, conv);
  return winograd_pays(conv) ? winograd_scratch(ctx, conv) : onednn_scratch(ctx, conv);
}

void convolve(const Context& ctx, const Convolution& conv) {
  if (needs_plain_loops(conv)) {
    convolve_directly(ctx, conv);
  } else if (is_pointwise(conv)) {
    convolve_pointwise(ctx, conv);
  } else if (winograd_pays(conv)) {
    convolve_with_winograd(ctx, conv);
  } else {
    convolve_with_onednn(ctx, conv);
  }
}

}  // namespace

void add_floats(const Context& ctx, const float* terms, int64_t count, float* sums) {
  parallel_for(ctx, count, kGrain, [&](int64_t begin, int64_t end) {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) sums[i] += terms[i];
  });
}

int64_t convolution_scratch(const Context& ctx, const View& x, const View& weight, const View& bias,
                            const Dims& stride, const Dims& padding, const Dims& dilation,
                            int64_t groups, const View& out) {
  return scratch_for(ctx, {Result::Y, x, weight, bias, out, stride, padding, dilation, groups});
}

void convolution(const Context& ctx, const View& x, const View& weight, const View& bias,
                 const Dims& stride, const Dims& padding, const Dims& dilation, int64_t groups,
                 const View& out) {
  convolve(ctx, {Result::Y, x, weight, bias, out, stride, padding, dilation, groups});
}

int64_t conv_transpose_scratch(const Context& ctx, const View& x, const View& weight,
                               const Dims& /*size*/, const Dims& stride, const Dims& padding,
                               const Dims& dilation, int64_t groups, const View& out) {
  return scratch_for(ctx, {Result::X, out, weight, {}, x, stride, padding, dilation, groups});
}

void conv_transpose(const Context& ctx, const View& x, const View& weight, const Dims& /*size*/,
                    const Dims& stride, const Dims& padding, const Dims& dilation, int64_t groups,
                    const View& out) {
  convolve(ctx, {Result::X, out, weight, {}, x, stride, padding, dilation, groups});
}

int64_t conv_weight_gradient_scratch(const Context& ctx, const View& x, const View& y,
                                     const Dims& /*kernel*/, const Dims& stride,
                                     const Dims& padding, const Dims& dilation, int64_t groups,
                                     const View& out) {
  return scratch_for(ctx, {Result::Weight, x, out, {}, y, stride, padding, dilation, groups});
}

void conv_weight_gradient(const Context& ctx, const View& x, const View& y, const Dims& /*kernel*/,
                          const Dims& stride, const Dims& padding, const Dims& dilation,
                          int64_t groups, const View& out) {
  convolve(ctx, {Result::Weight, x, out, {}, y, stride, padding, dilation, groups});
}

}  // namespace wherry::kernels
