# Normalization of each channel of [batch, channels, ...] by its own statistics. The op is pure:
# the caller blends `mean` and `variance` into the running ones, so a plan may recompute it.

- op: "batch_norm(x: Tensor, weight: Tensor?, bias: Tensor?, eps: float) -> (out, mean, rstd, variance)"
  doc: "Gives each channel zero mean and unit variance, then scales and shifts it. `variance` is unbiased."
  dtypes: wide_float({x, weight, bias})
  infer: require_channels(x, {weight, bias})
  shape: {out: x.shape, mean: channels_of(x), rstd: channels_of(x), variance: channels_of(x)}
  strides: {out: "image_strides(out_shape, x)"}
  contiguous: [weight, bias]
  accepts: {x: is_image(x)}
  reuse: {out: [x]}
  flops: 4 * x.numel()
  split: "_ c *_, c, c -> _ c *_, c, c, c"
  grad:
    "x, weight, bias": batch_norm_gradients(grad, x, weight, mean, rstd, eps, need(x), need(weight), need(bias))
  test:
    torch: "[F.batch_norm(x, None, None, weight, bias, True, 0.0, eps), x.transpose(0, 1).flatten(1).mean(1), None, x.transpose(0, 1).flatten(1).var(1)]"
    args:
      - "randn(7, 37), randn(37), randn(37), 1e-5"
      - "randn(3, 5, 7) + 9, None, None, 1e-3"
      - "randn(2, 5, 3, 7).permute(0, 3, 1, 2), randn(7), None, 1e-5"
      - "randn(5, 7, 61, 71), randn(7), randn(7), 1e-5"
      - "randn(1021, 131), randn(131), randn(131), 1e-5"

- op: "batch_norm_backward(grad: Tensor, x: Tensor, weight: Tensor?, mean: Tensor, rstd: Tensor, need_x: bool, need_weight: bool, need_bias: bool) -> (dx, dweight, dbias)"
  doc: "The gradients of batch_norm."
  dtypes: wide_float({grad, x, weight, mean, rstd})
  infer: require_channels(x, {weight, mean, rstd}); require_same_format(grad, x)
  shape: {dx: x.shape, dweight: channels_of(x), dbias: channels_of(x)}
  strides: {dx: "image_strides(out_shape, x)"}
  present: {dx: need_x, dweight: need_weight, dbias: need_bias}
  contiguous: [weight, mean, rstd]
  accepts: {x: is_image(x), grad: is_image(grad)}
  reuse: {dx: [grad, x]}
  flops: 8 * x.numel()
  split: "_ c *_, _ c *_, c, c, c -> _ c *_, c, c"
  test:
    torch: "aten.native_batch_norm_backward(grad, x, weight, None, None, mean, rstd, True, 0.0, [need_x, need_weight, need_bias])"
    args:
      - "randn(7, 37), randn(7, 37), randn(37), randn(37), uniform(0.5, 1, 37), True, True, True"
      - "randn(3, 5, 7), randn(3, 5, 7), randn(5), randn(5), uniform(0.5, 1, 5), False, True, False"
      - "randn(5, 7, 61, 71), randn(5, 7, 61, 71), randn(7), randn(7), uniform(0.5, 1, 7), True, True, True"
