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
  split:
    axes: "b h i _, b h _ _, b h _ _, b h i _ -> b h i _, b h i"
    starts: {i: diagonal}
    when: dropout == 0
  grad:
    "q, k, v, mask": attention_backward(grad, q, k, v, mask, out, lse, scale, causal, diagonal, dropout, need(mask), random)
  test:
    - torch: "[F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)]"
      dtypes: [float, half]
      tolerance: 4
      args:
        - "randn(2, 2, 5, 3), randn(2, 2, 5, 3), randn(2, 2, 5, 3), None, 0.5, True, 0, 0.0"
        - "randn(1, 5, 4, 3).transpose(1, 2), randn(1, 2, 7, 3), randn(1, 2, 7, 5), bools(5, 7), 0.5, False, 0, 0.0"
        - "randn(2, 2, 3, 3), randn(2, 1, 5, 3), randn(2, 1, 5, 2), randn(2, 1, 5), 0.7, False, 0, 0.0"
        - "randn(1, 3, 131, 19), randn(1, 1, 131, 19), randn(1, 1, 131, 35), None, 0.2, True, 0, 0.0"
    - args: ["randn(1, 2, 5, 3), randn(1, 2, 7, 3), randn(1, 2, 7, 3), None, 0.5, True, 2, 0.25"]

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
  split:
    axes: "b h i _, b h i _, b h _ _, b h _ _, b h i _, b h i _, b h i -> b h i _, b h _ _, b h _ _, b h i _"
    starts: {i: diagonal}
    when: dropout == 0
  test:
    dtypes: [float, half]
    args:
      - "*[randn(2, 5, 3, 3).transpose(1, 2) for _ in range(4)], randn(5, 5), randn(2, 3, 5, 3), uniform(3, 4, 2, 3, 5).to(torch.promote_types(dtype, float32)), 0.5, False, 0, 0.25, True"
      - "*[randn(1, 197, 1, 35).transpose(1, 2) for _ in range(4)], None, randn(1, 1, 197, 35), uniform(3, 4, 1, 1, 197).to(torch.promote_types(dtype, float32)), 0.1, True, 0, 0.0, False"

- op: "tree_attention(q: Tensor, k: Tensor, v: Tensor, ends: Tensor, queries: Tensor?, positions: Tensor?, scale: float, causal: bool, first: int, window: int, softcap: float, dropout: float, random: Random) -> (out, lse)"
  doc: "Attention in which token j sees token i if i <= j < ends[i], or if not causal where their ends are equal. Without `queries`, those are the tokens from `first` on. A window or softcap of 0 is none."
  dtypes: same_float({q, k, v})
  infer: check_attention(q, k, v, {}, dropout); check_tree(q, k, ends, queries, positions, first, window, softcap)
  shape: {out: "q.shape.with(3, v.shape[3])", lse: q.shape.first(3)}
  strides: {out: heads_inside_length(out_shape), lse: contiguous_strides(out_shape)}
  out_dtype: {out: dtype, lse: accumulator(dtype)}
  accepts: {q: has_unit_stride(q), k: has_unit_stride(k), v: has_unit_stride(v)}
  scratch: true
  can_fail: true
  flops: 2 * tree_pairs(q, k, causal, window) * (q.size(3) + v.size(3))
  split:
    axes: "b h i _, b h _ _, b h _ _, _, i, _ -> b h i _, b h i"
    starts: {i: first}
    when: dropout == 0
  grad:
    "q, k, v": tree_attention_backward(grad, q, k, v, ends, queries, positions, out, lse, scale, causal, first, window, softcap, dropout, random)
  test:
    - torch: "[F.scaled_dot_product_attention(q, k, v, (((j := torch.arange(len(ends)))[:, None] >= j) & (j[:, None] < ends) if causal else ends[:, None] == ends)[j if queries is None else queries], scale=scale, enable_gqa=True)]"
      dtypes: [float, half]
      tolerance: 4
      args:
        - "randn(2, 2, 7, 3), randn(2, 1, 7, 3), randn(2, 1, 7, 5), torch.tensor([5, 5, 3, 5, 5, 7, 7]), None, None, 0.5, True, 0, 0, 0.0, 0.0"
        - "randn(1, 3, 2, 3).transpose(1, 2), randn(1, 2, 5, 3), randn(1, 2, 5, 3), torch.tensor([2, 2, 5, 5, 5]), torch.tensor([1, 3, 3]), None, 0.5, False, 0, 0, 0.0, 0.0"
        - "randn(1, 3, 131, 19), randn(1, 1, 131, 19), randn(1, 1, 131, 35), torch.tensor([131] * 20 + [101] * 81 + [131] * 30), None, None, 0.2, True, 0, 0, 0.0, 0.0"
    - args: ["randn(1, 2, 5, 3), randn(1, 2, 5, 3), randn(1, 2, 5, 3), torch.tensor([5, 3, 3, 5, 5]), None, torch.tensor([0, 1, 2, 1, 2]), 0.5, True, 0, 2, 1.5, 0.25"]

- op: "tree_attention_backward(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, ends: Tensor, queries: Tensor?, positions: Tensor?, result: Tensor, lse: Tensor, scale: float, causal: bool, first: int, window: int, softcap: float, dropout: float, random: Random) -> (dq, dk, dv)"
  doc: "The gradients of tree_attention, which draws the same dropout again."
  dtypes: same_float({grad, q, k, v, result})
  infer: check_attention(q, k, v, {}, dropout); check_tree(q, k, ends, queries, positions, first, window, softcap); check_attention_results(grad, q, v, {}, result, lse, false)
  shape: {dq: q.shape, dk: k.shape, dv: v.shape}
  strides: heads_inside_length(out_shape)
  contiguous: [lse]
  accepts:
    grad: has_unit_stride(grad)
    q: has_unit_stride(q)
    k: has_unit_stride(k)
    v: has_unit_stride(v)
    result: has_unit_stride(result)
  reuse: {dq: [grad, q], dk: [k], dv: [v]}
  scratch: true
  flops: 2 * tree_pairs(q, k, causal, window) * (3 * q.size(3) + 2 * v.size(3))
  split:
    axes: "b h i _, b h i _, b h _ _, b h _ _, _, i, _, b h i _, b h i -> b h i _, b h _ _, b h _ _"
    starts: {i: first}
    when: dropout == 0
  test:
    dtypes: [float, half]
    args:
      - "*[randn(2, 5, 3, 3).transpose(1, 2) for _ in range(4)], torch.tensor([5, 3, 3, 5, 5]), None, None, randn(2, 3, 5, 3), uniform(3, 4, 2, 3, 5).to(torch.promote_types(dtype, float32)), 0.5, True, 0, 2, 1.5, 0.25"
      - "*[randn(1, 197, 1, 35).transpose(1, 2) for _ in range(4)], torch.tensor([70] * 70 + [197] * 127), None, None, randn(1, 1, 197, 35), uniform(3, 4, 1, 1, 197).to(torch.promote_types(dtype, float32)), 0.1, False, 0, 0, 0.0, 0.0"

- op: "rope(x: Tensor, cos: Tensor, sin: Tensor, inverse: bool = false) -> Tensor"
  doc: "Rotates the first 2 n elements of each head, i with i + n. The tables are [length, n], or one for each batch row."
  dtypes: same_float({x})
  infer: check_rope(x, cos, sin)
  shape: x.shape
  strides: "x.is_contiguous() ? contiguous_strides(out_shape) : heads_inside_length(out_shape)"
  accepts: {x: has_unit_stride(x), cos: has_unit_stride(cos), sin: has_unit_stride(sin)}
  reuse: {out: [x]}
  split: "b h i _, b i _, b i _ -> b h i _"
  grad:
    x: rope(grad, cos, sin, !inverse)
  test:
    torch: "torch.cat([(a := x[..., :(n := cos.shape[-1])]) * (c := cos.unsqueeze(-3)) - (b := x[..., n : 2 * n]) * (s := sin.unsqueeze(-3) * (-1 if inverse else 1)), b * c + a * s, x[..., 2 * n :]], -1)"
    dtypes: [float, half]
    tolerance: 4
    args:
      - "randn(2, 3, 5, 6), randn(5, 3), randn(5, 3)"
      - "randn(2, 3, 2, 38).transpose(1, 2), randn(2, 3, 19), randn(2, 3, 19), True"
      - "randn(2, 5, 3, 11).transpose(1, 2), randn(5, 2), randn(5, 2)"
      - "randn(3, 3, 53, 262), randn(1, 53, 131), randn(1, 53, 131)"
