// The second derivatives of the activations, for ops/activation_backward.yaml.
#pragma once

#include <numbers>

#include "api/composite.h"

namespace wherry::ops {

inline Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

inline Tensor gelu_curvature(const Tensor& x) {
  constexpr double kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return kPeakDensity * exp(-0.5 * x * x) * (2 - x * x);
}

// Of x sigmoid(u), where u is a cubic in x.
inline Tensor gelu_tanh_curvature(const Tensor& x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor cubic = 0.044715 * kScale * x * x;
  const Tensor u = x * (kScale + cubic);
  const Tensor rate = kScale + 3 * cubic;
  return sigmoid_slope(u) * (2 * rate + 6 * cubic - x * tanh(u / 2) * rate * rate);
}

inline Tensor silu_curvature(const Tensor& x) { return sigmoid_slope(x) * (2 - x * tanh(x / 2)); }

inline Tensor mish_curvature(const Tensor& x) {
  const Tensor gate = tanh(-log_sigmoid(-x));
  const Tensor s = sigmoid(x);
  return (1 - gate * gate) * s * (2 + x * (1 - s - 2 * gate * s));
}

}  // namespace wherry::ops
