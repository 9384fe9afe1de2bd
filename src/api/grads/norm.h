// Gradients of the normalizations.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "api/composite.h"
#include "autograd/autograd.h"

namespace wherry::ops {

using NormGradients = std::array<Tensor, 3>;

// Where a norm takes its statistics, and how its weight and bias broadcast.
struct NormAxes {
  Dims grouped;  // A shape for x, of which `dims` are normalized.
  Dims dims;
  Dims affine;
  bool centered = true;
};

// By x, the weight and the bias, in ops that can be differentiated again. The statistics are
// computed anew, since those that the kernel saved are not on the tape.
inline NormGradients differentiable_norm_gradients(const Tensor& given, const Tensor& x,
                                                   const Tensor& weight, const NormAxes& axes,
                                                   double eps) {
  const DType wide = x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const auto average = [&](const Tensor& t) { return mean(t, axes.dims, true); };
  const auto centered = [&](const Tensor& t) { return axes.centered ? t - average(t) : t; };
  const auto total = [&](const Tensor& t) {
    return reshape(sum_to(t, axes.affine), Dims{axes.affine.product()});
  };
  const Tensor grad = to(given, wide);
  const Tensor deviation = centered(reshape(to(x, wide), axes.grouped));
  const Tensor rstd = rsqrt(add(average(deviation * deviation), eps));
  const Tensor unit = deviation * rstd;
  const Tensor dunit = reshape(weight ? grad * reshape(weight, axes.affine) : grad, axes.grouped);
  const Tensor dx = rstd * (centered(dunit) - unit * average(dunit * unit));
  return {reshape(dx, x.shape()), total(grad * reshape(unit, x.shape())), total(grad)};
}

// Without a mean, those of rms_norm.
inline NormGradients layer_norm_gradients(Tensor grad, Tensor x, Tensor weight, Tensor mean,
                                          Tensor rstd, double eps, bool need_x, bool need_weight,
                                          bool need_bias) {
  if (autograd::grad_enabled()) {
    const NormAxes axes{x.shape(), {-1}, {x.size(-1)}, static_cast<bool>(mean)};
    return differentiable_norm_gradients(grad, x, weight, axes, eps);
  }
  return norm_backward(std::move(grad), std::move(x), std::move(weight), std::move(mean),
                       std::move(rstd), need_x, need_weight, need_bias);
}

inline std::tuple<Tensor, Tensor> rms_norm_gradients(Tensor grad, Tensor x, Tensor weight,
                                                     Tensor rstd, double eps, bool need_x,
                                                     bool need_weight) {
  auto [dx, dweight, dbias] =
      layer_norm_gradients(std::move(grad), std::move(x), std::move(weight), Tensor(),
                           std::move(rstd), eps, need_x, need_weight, false);
  return {std::move(dx), std::move(dweight)};
}

// The shape in which a value for each channel broadcasts to [batch, channels, ...].
inline Dims per_channel(const Tensor& x) {
  return Dims::filled(x.ndim() - 1, 1).with(0, x.size(1));
}

}  // namespace wherry::ops
