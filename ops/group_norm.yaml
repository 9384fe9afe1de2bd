# Normalization of groups of channels, in each image of [batch, channels, ...].

- op: "group_norm(x: Tensor, weight: Tensor?, bias: Tensor?, groups: int, eps: float) -> (out, mean, rstd)"
  doc: "Gives each group zero mean and unit variance, then scales and shifts each channel."
  dtypes: wide_float({x, weight, bias})
  infer: check_groups(x, weight, bias, groups)
  shape: {out: x.shape, mean: "Dims{x.shape[0], groups}", rstd: "Dims{x.shape[0], groups}"}
  contiguous: [x, weight, bias]
  reuse: {out: [x]}
  flops: 4 * x.numel()
  split: "b *_, _, _ -> b *_, b _, b _"
  grad:
    "x, weight, bias": group_norm_gradients(grad, x, weight, mean, rstd, eps, need(x), need(weight), need(bias))
  test:
    torch: "[F.group_norm(x, groups, weight, bias, eps)]"
    args:
      - "randn(3, 38), randn(38), randn(38), 2, 1e-5"
      - "randn(3, 6, 7) + 9, None, None, 3, 1e-3"
      - "randn(2, 5, 3, 7).permute(0, 3, 1, 2), randn(7), None, 7, 1e-5"
      - "randn(5, 6, 61, 71), randn(6), randn(6), 3, 1e-5"

- op: "group_norm_backward(grad: Tensor, x: Tensor, weight: Tensor?, mean: Tensor, rstd: Tensor, need_x: bool, need_weight: bool, need_bias: bool) -> (dx, dweight, dbias)"
  doc: "The gradients of group_norm."
  dtypes: wide_float({grad, x, weight, mean, rstd})
  infer: check_groups(x, weight, {}, mean.size(1)); check_group_results(grad, x, mean, rstd)
  shape: {dx: x.shape, dweight: "Dims{x.shape[1]}", dbias: "Dims{x.shape[1]}"}
  present: {dx: need_x, dweight: need_weight, dbias: need_bias}
  contiguous: [grad, x, weight, mean, rstd]
  reuse: {dx: [grad, x]}
  scratch: true
  flops: 8 * x.numel()
  split: "b *_, b *_, _, b _, b _ -> b *_, _, _"
  test:
    args:
      - "randn(3, 38), randn(3, 38), randn(38), randn(3, 2), uniform(0.5, 1, 3, 2), True, True, True"
      - "randn(3, 6, 7), randn(3, 6, 7), None, randn(3, 3), uniform(0.5, 1, 3, 3), False, False, True"
      - "randn(5, 6, 61, 71), randn(5, 6, 61, 71), randn(6), randn(5, 3), uniform(0.5, 1, 5, 3), True, True, True"
