# `reduction` is 0 for none, 1 for the mean and 2 for the sum, as in PyTorch's C++.
# Losses are float32 for the 16-bit floats.

- op: "cross_entropy(logits: Tensor, target: Tensor, weight: Tensor?, reduction: int, ignore_index: int, label_smoothing: float) -> (out, lse)"
  doc: "The loss of [rows, classes] logits for class indices, and each counted row's log-sum-exp."
  dtypes: same_float({logits})
  infer: check_cross_entropy(logits, target, weight, reduction, label_smoothing)
  shape: {out: "loss_shape(target, reduction)", lse: target.shape}
  out_dtype: accumulator(dtype)
  contiguous: [target, weight]
  accepts: {logits: has_unit_stride(logits)}
  scratch: true
  can_fail: true
  flops: 8 * logits.numel()
  split: {axes: "r _, r, _ -> r, r", when: reduction != 1}
  grad:
    logits: cross_entropy_gradient(grad, logits, target, weight, lse, reduction, ignore_index, label_smoothing)
  test:
    torch: "F.cross_entropy(logits, target, weight, None, ignore_index, None, ['none', 'mean', 'sum'][reduction], label_smoothing).to(torch.promote_types(logits.dtype, torch.float32))"
    dtypes: [float, half]
    args:
      - "randn(5, 7), ints(0, 7, 5), None, 1, -100, 0.0"
      - "randn(9, 8)[:, :3], ints(0, 3, 9), None, 0, 1, 0.1"
      - "randn(3, 9).T, ints(0, 3, 9), uniform(1, 2, 3), 1, 2, 0.2"
      - "randn(9, 37), ints(-1, 3, 9), uniform(1, 2, 37), 2, -1, 0.0"
      - "randn(67, 2053), ints(0, 2053, 67) % 5 * 500, None, 1, 0, 0.1"

- op: "cross_entropy_backward(grad: Tensor, logits: Tensor, target: Tensor, weight: Tensor?, lse: Tensor, reduction: int, ignore_index: int, label_smoothing: float) -> Tensor"
  doc: "The gradient of cross_entropy."
  dtypes: same_float({logits})
  infer: check_cross_entropy(logits, target, weight, reduction, label_smoothing); check_loss_results(grad, logits, target, lse, reduction)
  shape: logits.shape
  contiguous: [grad, target, weight, lse]
  accepts: {logits: has_unit_stride(logits)}
  reuse: {out: [logits]}
  flops: 8 * logits.numel()
  split: {axes: "r, r _, r, _, r -> r _", when: reduction != 1}
  test:
    dtypes: [float]
    args:
      - "randn(), randn(5, 7), ints(0, 7, 5), None, randn(5), 1, -100, 0.0"
      - "randn(67), randn(67, 2053), ints(0, 5, 67) * 500, randn(2053), randn(67), 0, 0, 0.1"
