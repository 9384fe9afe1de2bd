// Shapes of the ops that carry a state along a sequence.
#pragma once

#include "schema/rules/row.h"

namespace wherry::rules {

inline constexpr int64_t kMostTaps = 16;

inline void check_causal_conv(const View& x, const View& weight, const View& bias,
                              const View& positions, const View& state) {
  require(x.ndim() == 3 && weight.ndim() == 2 && weight.shape[0] == x.shape[2],
          "x must be [batch, length, channels] and the weight [channels, taps], but they are {} "
          "and {}",
          x.shape, weight.shape);
  const int64_t taps = weight.shape[1];
  require(taps >= 1 && taps <= kMostTaps, "the weight has {} taps, but must have 1 to {}", taps,
          kMostTaps);
  require(x.shape[1] > 0, "the sequence must have at least one token");
  require(!bias || bias.shape == Dims{x.shape[2]}, "there are {} channels, but the bias is {}",
          x.shape[2], bias.shape);
  require_mixable(x, {weight, bias});
  if (positions) require_layout("positions", positions, {x.shape[1]}, DType::Int64);
  if (state) require_layout("the state", state, x.shape.with(1, taps - 1), x.dtype);
}

inline Dims delta_state_shape(const View& k, const View& v) {
  return {v.shape[0], v.shape[2], k.shape[3], v.shape[3]};
}

inline void check_delta_rule(const View& q, const View& k, const View& v, const View& log_decay,
                             const View& beta, const View& positions, const View& state) {
  const auto expect = [&](bool holds, std::string_view rule) {
    require(holds, "{}: q is {}, k is {} and v is {}", rule, q.shape, k.shape, v.shape);
  };
  expect(k.ndim() == 4 && v.ndim() == 4, "each must be [batch, length, heads, width]");
  expect(q.shape == k.shape, "queries and keys differ in shape");
  expect(k.shape.first(2) == v.shape.first(2), "keys and values differ in batch size or length");
  expect(k.shape.from(1).product() > 0 && v.shape.from(1).product() > 0,
         "only the batch may be empty");
  expect(v.shape[2] % k.shape[2] == 0, "the key heads must divide the value heads");
  require(log_decay.shape == v.shape.first(3) && beta.shape == log_decay.shape,
          "log_decay and beta must be {}, but are {} and {}", v.shape.first(3), log_decay.shape,
          beta.shape);
  require_mixable(v, {log_decay, beta});
  if (positions) require_layout("positions", positions, {v.shape[1]}, DType::Int64);
  if (state) require_layout("the state", state, delta_state_shape(k, v), accumulator(v.dtype));
}

inline void check_gated_steps(const View& gates, const View& hidden, const View& cell,
                              const View& weight, LayoutList per_step, const View& bias) {
  require(gates.ndim() == 3 && hidden.ndim() == 2 && gates.shape[0] > 0,
          "the gates must be [steps, batch, gates * width] with at least one step, and the state "
          "[batch, width], but they are {} and {}",
          gates.shape, hidden.shape);
  const int64_t width = hidden.shape[1];
  const int64_t rows = checked_product(cell ? 4 : 3, width);
  require_layout("the gates", gates, {gates.shape[0], hidden.shape[0], rows}, DType::Float32);
  require_layout("the state", hidden, hidden.shape, DType::Float32);
  require_layout("the weight", weight, {rows, width}, DType::Float32);
  if (cell) require_layout("the cell", cell, hidden.shape, DType::Float32);
  if (bias) require_layout("the bias", bias, {rows}, DType::Float32);
  for (const Layouts& one : per_step) {
    require_layout("each step's state", one[0], gates.shape.with(2, width), DType::Float32);
  }
}

}  // namespace wherry::rules
