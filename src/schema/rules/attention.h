// Shapes of attention and of rotary embeddings.
#pragma once

#include <algorithm>
#include <limits>

#include "schema/rules/row.h"

namespace wherry::rules {

// Strides of [batch, heads, length, width] that lies in memory as [batch, length, heads, width].
inline Dims heads_inside_length(const Dims& shape) {
  const Dims strides = contiguous_strides({shape[0], shape[2], shape[1], shape[3]});
  return {strides[0], strides[2], strides[1], strides[3]};
}

inline void check_attention(const View& q, const View& k, const View& v, const View& mask,
                            double dropout) {
  const auto expect = [&](bool holds, std::string_view rule) {
    require(holds, "{}: q is {}, k is {} and v is {}", rule, q.shape, k.shape, v.shape);
  };
  expect(q.ndim() == 4 && k.ndim() == 4 && v.ndim() == 4,
         "each must be [batch, heads, length, width]");
  expect(q.shape[0] == k.shape[0] && q.shape[0] == v.shape[0], "the batch sizes differ");
  expect(q.shape[3] == k.shape[3], "queries and keys differ in width");
  expect(k.shape[1] == v.shape[1] && k.shape[2] == v.shape[2],
         "keys and values differ in heads or length");
  expect(k.shape[1] == 0 ? q.shape[1] == 0 : q.shape[1] % k.shape[1] == 0,
         "the key heads must divide the query heads");
  require(dropout >= 0 && dropout <= 1, "dropout must be between 0 and 1, but is {}", dropout);
  if (!mask) return;
  require(mask.dtype == DType::Bool || is_floating(mask.dtype),
          "the mask must be bool or floating-point, but is {}", mask);
  const Dims scores = q.shape.with(3, k.shape[2]);
  require(broadcasts_to(mask.shape, scores),
          "the mask is {}, which does not broadcast to the scores' {}", mask.shape, scores);
}

inline void check_attention_results(const View& grad, const View& q, const View& v,
                                    const View& mask, const View& result, const View& lse,
                                    bool need_mask) {
  require_layout("grad", grad, q.shape.with(3, v.shape[3]), q.dtype);
  require_layout("the result", result, grad.shape, q.dtype);
  require_layout("lse", lse, q.shape.first(3), accumulator(q.dtype));
  require(!need_mask || (mask && is_floating(mask.dtype)), "only an additive mask has a gradient");
}

// How many scores are computed.
inline int64_t attention_pairs(const View& q, const View& k, bool causal, int64_t diagonal) {
  const int64_t keys = k.shape[2];
  const int64_t middle_row = std::min(diagonal, keys) + (q.shape[2] + 1) / 2;
  return q.shape.first(3).product() * (causal ? std::clamp<int64_t>(middle_row, 0, keys) : keys);
}

inline void check_tree(const View& q, const View& k, const View& ends, const View& queries,
                       const View& positions, int64_t first, int64_t window, double softcap) {
  require_layout("ends", ends, {k.shape[2]}, DType::Int64);
  if (positions) require_layout("positions", positions, {k.shape[2]}, DType::Int64);
  if (queries) require_layout("queries", queries, {q.shape[2]}, DType::Int64);
  require(queries || (first >= 0 && first <= k.shape[2] - q.shape[2]),
          "{} queries from token {} on do not fit in a row of {}", q.shape[2], first, k.shape[2]);
  require_value(window >= 0, "the window cannot be negative, but is {}", window);
  require_value(softcap >= 0 && softcap <= std::numeric_limits<float>::max(),
                "softcap must be zero, or positive and finite, but is {}", softcap);
}

// The most that any tree has: its shape is not known until the step runs.
inline int64_t tree_pairs(const View& q, const View& k, bool causal, int64_t window) {
  const int64_t keys = k.shape[2];
  const int64_t near = window > 0 ? std::min(window, keys) : keys;
  return q.shape.first(3).product() *
         (causal ? std::min(near, keys / 2 + 1) : std::min(2 * near, keys));
}

inline void check_rope(const View& x, const View& cos, const View& sin) {
  require(x.ndim() == 4, "x must be [batch, heads, length, width], but is {}", x.shape);
  const int64_t most = x.shape[3] / 2;
  const Dims table{x.shape[2], cos.ndim() > 0 ? std::min(cos.shape[-1], most) : most};
  const bool fits = cos.shape == table || cos.shape == table.inserted(0, 1) ||
                    cos.shape == table.inserted(0, x.shape[0]);
  require(fits && sin.shape == cos.shape,
          "x is {}, so cos and sin must be [{}, at most {}], but are {} and {}", x.shape,
          x.shape[2], most, cos.shape, sin.shape);
  require(is_floating(cos.dtype) && is_floating(sin.dtype),
          "cos and sin must be floating-point, but are {} and {}", cos.dtype, sin.dtype);
}

}  // namespace wherry::rules
