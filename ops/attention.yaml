# q is [batch, heads, queries, width]. k and v have a number of heads that divides q's.
# Results lie in memory as [batch, length, heads, width], so joining the heads is a view.

- op: "attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor?, scale: float, causal: bool, diagonal: int, dropout: float, random: Random) -> (out, lse)"
  doc: "softmax(scale * q @ k.T + mask) @ v in tiles. If causal, query i sees keys up to i + diagonal."
  dtypes: same_float({q, k, v})
  infer: check_attention(q, k, v, mask, dropout)
  shape: {out: "q.shape.with(3, v.shape[3])", lse: q.shape.first(3)}
  strides: {out: heads_inside_length(out_shape), lse: contiguous_strides(out_shape)}
  out_dtype: {out: dtype, lse: accumulator(dtype)}
  accepts: {q: has_unit_stride(q), k: has_unit_stride(k), v: has_unit_stride(v)}
  scratch: true
  flops: 2 * attention_pairs(q, k, causal, diagonal) * (q.size(3) + v.size(3))
  grad:
    "q, k, v, mask": attention_backward(grad, q, k, v, mask, out, lse, scale, causal, diagonal, dropout, need(mask), random)

- op: "attention_backward(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor?, result: Tensor, lse: Tensor, scale: float, causal: bool, diagonal: int, dropout: float, need_mask: bool, random: Random) -> (dq, dk, dv, dmask)"
  doc: "The gradients of attention, which draws the same dropout again."
  dtypes: same_float({grad, q, k, v, result})
  infer: check_attention(q, k, v, mask, dropout); check_attention_results(grad, q, v, mask, result, lse, need_mask)
  shape: {dq: q.shape, dk: k.shape, dv: v.shape, dmask: mask.shape}
  strides:
    dq: heads_inside_length(out_shape)
    dk: heads_inside_length(out_shape)
    dv: heads_inside_length(out_shape)
    dmask: contiguous_strides(out_shape)
  out_dtype: {dq: dtype, dk: dtype, dv: dtype, dmask: accumulator(dtype)}
  present: {dq: "true", dk: "true", dv: "true", dmask: need_mask}
  contiguous: [lse]
  accepts:
    grad: has_unit_stride(grad)
    q: has_unit_stride(q)
    k: has_unit_stride(k)
    v: has_unit_stride(v)
    result: has_unit_stride(result)
  reuse: {dq: [grad, q], dk: [k], dv: [v]}
  scratch: true
  flops: 2 * attention_pairs(q, k, causal, diagonal) * (3 * q.size(3) + 2 * v.size(3))

- op: "rope(x: Tensor, cos: Tensor, sin: Tensor, inverse: bool = false) -> Tensor"
  doc: "Rotates the two halves of each head. The tables are [length, width / 2], or one for each batch row."
  dtypes: same_float({x})
  infer: check_rope(x, cos, sin)
  shape: x.shape
  strides: "x.is_contiguous() ? contiguous_strides(out_shape) : heads_inside_length(out_shape)"
  accepts: {x: has_unit_stride(x), cos: has_unit_stride(cos), sin: has_unit_stride(sin)}
  reuse: {out: [x]}
  grad:
    x: rope(grad, cos, sin, !inverse)
