# Ops that carry a state along a sequence.
#
# Where there are `positions`, the row holds a tree of tokens, depth first: a token follows the
# latest earlier one whose position is one less, and position 0 starts afresh. A row that starts at
# a later position, or has none, goes on from `state`. `last` is the state after the row's last token.

- op: "causal_conv(x: Tensor, weight: Tensor, bias: Tensor?, positions: Tensor?, state: Tensor?) -> (out, last)"
  doc: "Convolves each channel of [batch, length, channels] with its own taps, of which the last is the token's own. The state is the inputs before."
  dtypes: same_float({x, state})
  infer: check_causal_conv(x, weight, bias, positions, state)
  shape: {out: x.shape, last: "x.shape.with(1, weight.shape[1] - 1)"}
  accepts: {x: has_unit_stride(x)}
  contiguous: [weight, bias, state]
  scratch: true
  can_fail: true
  flops: 2 * x.numel() * weight.size(1)
  split: "b _ c, c _, c, _, b _ c -> b _ c, b _ c"
  grad:
    "x, weight, bias": causal_conv_backward(grad, x, weight, positions, state, need(x), need(weight), need(bias))
  test:
    - torch: "[F.conv1d(F.pad(x.mT, (weight.shape[1] - 1, 0)), weight[:, None], bias, groups=len(weight)).mT]"
      dtypes: [float, half]
      tolerance: 4
      args:
        - "randn(2, 5, 3), randn(3, 4), randn(3), None, None"
        - "randn(1, 2, 19)[..., :7], randn(7, 1), None, None, None"
        - "randn(1, 131, 1021), randn(1021, 3), None, None, None"
    - args: ["randn(2, 7, 3), randn(3, 3), randn(3), torch.tensor([0, 1, 2, 1, 2, 0, 1]), None"]

- op: "causal_conv_backward(grad: Tensor, x: Tensor, weight: Tensor, positions: Tensor?, state: Tensor?, need_x: bool, need_weight: bool, need_bias: bool) -> (dx, dweight, dbias)"
  doc: "The gradients of causal_conv, in float32 for the 16-bit floats."
  dtypes: same_float({grad, x, state})
  infer: check_causal_conv(x, weight, {}, positions, state); require_layout("grad", grad, x.shape, x.dtype)
  shape: {dx: x.shape, dweight: weight.shape, dbias: weight.shape.first(1)}
  out_dtype: accumulator(dtype)
  present: {dx: need_x, dweight: need_weight, dbias: need_bias}
  accepts: {x: has_unit_stride(x), grad: has_unit_stride(grad)}
  contiguous: [weight, state]
  scratch: true
  flops: 4 * x.numel() * weight.size(1)
  split: "b _ c, b _ c, c _, _, b _ c -> b _ c, c _, c"
  test:
    dtypes: [float, half]
    args:
      - "randn(2, 4, 3), randn(2, 4, 3), randn(3, 3), torch.tensor([5, 6, 6, 0]), randn(2, 2, 3), True, True, True"
      - "randn(1, 131, 1021), randn(1, 131, 1021), randn(1021, 4), None, None, True, True, False"

- op: "delta_rule(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor, positions: Tensor?, state: Tensor?, scale: float, normalize: bool) -> (out, last)"
  doc: "For each token of [batch, length, heads, width]: S *= exp(log_decay); S += outer(k, beta * (v - k @ S)); out = scale * q @ S."
  dtypes: same_float({q, k, v})
  infer: check_delta_rule(q, k, v, log_decay, beta, positions, state)
  shape: {out: v.shape, last: "delta_state_shape(k, v)"}
  out_dtype: {out: dtype, last: accumulator(dtype)}
  contiguous: [state]
  scratch: true
  can_fail: true
  flops: 10 * v.numel() * k.size(3)
  split: "b _ h _, b _ h _, b _ h _, b _ h, b _ h, _, b h _ _ -> b _ h _, b h _ _"
  grad:
    "q, k, v, log_decay, beta": delta_rule_backward(grad, q, k, v, log_decay, beta, positions, state, scale, normalize)
  test:
    - args:
        - "randn(2, 5, 1, 3), randn(2, 5, 1, 3), randn(2, 5, 2, 4), uniform(-1, 0, 2, 5, 2), uniform(0, 1, 2, 5, 2), None, None, 0.5, True"
        - "randn(1, 7, 2, 3), uniform(-0.5, 0.5, 1, 7, 2, 3), randn(1, 7, 2, 3), uniform(-1, 0, 1, 7, 2), uniform(0, 1, 1, 7, 2), torch.tensor([0, 1, 2, 1, 2, 0, 1]), None, 0.5, False"
        - "randn(1, 131, 3, 35), randn(1, 131, 3, 35), randn(1, 131, 3, 67), uniform(-1, 0, 1, 131, 3), uniform(0, 1, 1, 131, 3), None, None, 0.2, True"

- op: "delta_rule_backward(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor, positions: Tensor?, state: Tensor?, scale: float, normalize: bool) -> (dq, dk, dv, dlog_decay, dbeta)"
  doc: "The gradients of delta_rule, in float32 for the 16-bit floats. It makes the states again."
  dtypes: same_float({grad, q, k, v})
  infer: check_delta_rule(q, k, v, log_decay, beta, positions, state); require_layout("grad", grad, v.shape, v.dtype)
  shape: {dq: q.shape, dk: k.shape, dv: v.shape, dlog_decay: log_decay.shape, dbeta: beta.shape}
  out_dtype: accumulator(dtype)
  contiguous: [state]
  scratch: true
  flops: 28 * v.numel() * k.size(3)
  split: "b _ h _, b _ h _, b _ h _, b _ h _, b _ h, b _ h, _, b h _ _ -> b _ h _, b _ h _, b _ h _, b _ h, b _ h"
  test:
    dtypes: [float, half]
    args:
      - "randn(2, 4, 2, 5), randn(2, 4, 1, 3), randn(2, 4, 1, 3), randn(2, 4, 2, 5), uniform(-1, 0, 2, 4, 2), uniform(0, 1, 2, 4, 2), torch.tensor([5, 6, 6, 0]), randn(2, 2, 3, 5).to(torch.promote_types(dtype, float32)), 0.5, True"
      - "*[randn(1, 131, 3, 35) for _ in range(4)], uniform(-1, 0, 1, 131, 3), uniform(0, 1, 1, 131, 3), None, None, 0.2, True"

# Steps of an LSTM, or of a GRU where there is no cell. nn/modules/_recurrence.py joins the two ops,
# since three of the outputs have gradients.

- op: "gated_steps(gates: Tensor, hidden: Tensor, cell: Tensor?, weight: Tensor, bias: Tensor?, reverse: bool) -> (out, last_hidden, last_cell, activations, memory, before)"
  doc: "`gates` is the input's part of them, [steps, batch, gates * width]. Backward reads the last three outputs."
  infer: check_gated_steps(gates, hidden, cell, weight, {}, bias)
  shape:
    out: gates.shape.with(2, hidden.shape[1])
    last_hidden: hidden.shape
    last_cell: hidden.shape
    activations: gates.shape
    memory: gates.shape.with(2, hidden.shape[1])
    before: gates.shape.with(2, hidden.shape[1])
  present: {out: "true", last_hidden: "true", last_cell: cell.present, activations: "true", memory: "true", before: "true"}
  contiguous: [gates, hidden, cell, bias]
  reuse: {activations: [gates]}
  scratch: true
  flops: 2 * gates.numel() * hidden.size(1)
  split: "_ b _, b _, b _, _ _, _ -> _ b _, b _, b _, _ b _, _ b _, _ b _"
  test:
    dtypes: [float32]
    args:
      - "randn(3, 2, 20), randn(2, 5), randn(2, 5), randn(20, 5), randn(20), False"
      - "randn(3, 2, 15), randn(2, 5), None, randn(5, 15).T, None, True"
      - "randn(3, 13, 524), randn(13, 131), randn(13, 131), uniform(-0.1, 0.1, 524, 131), None, True"
      - "randn(3, 37, 393), randn(37, 131), None, uniform(-0.1, 0.1, 393, 131), randn(393), False"

- op: "gated_steps_backward(grad: Tensor, grad_hidden: Tensor, grad_cell: Tensor?, weight: Tensor, activations: Tensor, memory: Tensor, before: Tensor, reverse: bool) -> (dgates, dproduct, dhidden, dcell)"
  doc: "The gradients of gated_steps. `dproduct` is that of before @ weight.T + bias, where it differs from `dgates`: in a GRU."
  infer: check_gated_steps(activations, grad_hidden, grad_cell, weight, {grad, memory, before}, {})
  shape: {dgates: activations.shape, dproduct: activations.shape, dhidden: grad_hidden.shape, dcell: grad_hidden.shape}
  present: {dgates: "true", dproduct: "!grad_cell.present", dhidden: "true", dcell: grad_cell.present}
  contiguous: [grad, grad_hidden, grad_cell, activations, memory, before]
  reuse: {dgates: [activations]}
  scratch: true
  flops: 2 * activations.numel() * grad.size(2)
  split: "_ b _, b _, b _, _ _, _ b _, _ b _, _ b _ -> _ b _, _ b _, b _, b _"
  test:
    dtypes: [float32]
    args:
      - "randn(3, 2, 5), randn(2, 5), randn(2, 5), randn(20, 5), uniform(0, 1, 3, 2, 20), randn(3, 2, 5), randn(3, 2, 5), False"
      - "randn(3, 13, 131), randn(13, 131), None, uniform(-0.1, 0.1, 393, 131), uniform(0, 1, 3, 13, 393), randn(3, 13, 131), randn(3, 13, 131), True"
