# Normalizations of the last dimension. A weight or bias may be a float of another width than x.
# Statistics, and the gradients of weight and bias, are float32 for the 16-bit floats.

- op: "layer_norm(x: Tensor, weight: Tensor?, bias: Tensor?, eps: float) -> (out, mean, rstd)"
  doc: "Gives each row zero mean and unit variance, then scales and shifts it."
  dtypes: same_float({x})
  infer: check_norm(x, weight, bias)
  shape: {out: x.shape, mean: x.shape.without(-1), rstd: x.shape.without(-1)}
  out_dtype: {out: dtype, mean: accumulator(dtype), rstd: accumulator(dtype)}
  contiguous: [x, weight, bias]
  reuse: {out: [x]}
  flops: 4 * x.numel()
  split: "*rows _, _, _ -> *rows _, *rows, *rows"
  grad:
    "x, weight, bias": layer_norm_gradients(grad, x, weight, mean, rstd, eps, need(x), need(weight), need(bias))
  test:
    torch: "F.layer_norm(x, x.shape[-1:], weight, bias, eps)"
    dtypes: [float, half]
    args:
      - "randn(7), None, None, 1e-5"
      - "randn(7, 3).T, randn(7), None, 1e-5"
      - "randn(2, 3, 37), None, randn(37), 1e-5"
      - "randn(0, 5), randn(5), randn(5), 1e-5"
      - "randn(131, 1021), randn(1021), randn(1021), 1e-5"
      - "randn(3, 2053) + 3, randn(2053), randn(2053), 0.1"

- op: "rms_norm(x: Tensor, weight: Tensor?, eps: float) -> (out, rstd)"
  doc: "Divides each row by its root mean square, then scales it."
  dtypes: same_float({x})
  infer: check_norm(x, weight, View())
  shape: {out: x.shape, rstd: x.shape.without(-1)}
  out_dtype: {out: dtype, rstd: accumulator(dtype)}
  contiguous: [x, weight]
  reuse: {out: [x]}
  flops: 3 * x.numel()
  split: "*rows _, _ -> *rows _, *rows"
  grad:
    "x, weight": rms_norm_gradients(grad, x, weight, rstd, eps, need(x), need(weight))
  test:
    torch: "F.rms_norm(x, x.shape[-1:], weight, eps)"
    dtypes: [float, half]
    args:
      - "randn(7), None, 1e-5"
      - "randn(2, 3, 37), randn(37), 0.1"
      - "randn(67, 2053), randn(2053), 1e-6"

- op: "norm_backward(grad: Tensor, x: Tensor, weight: Tensor?, mean: Tensor?, rstd: Tensor, need_x: bool, need_weight: bool, need_bias: bool) -> (dx, dweight, dbias)"
  doc: "The gradients of layer_norm, or of rms_norm if there is no mean."
  dtypes: same_float({grad, x})
  infer: check_norm(x, weight, View()); check_norm_results(grad, x, mean, rstd)
  shape: {dx: x.shape, dweight: "Dims{x.size(-1)}", dbias: "Dims{x.size(-1)}"}
  out_dtype: {dx: dtype, dweight: accumulator(dtype), dbias: accumulator(dtype)}
  present: {dx: need_x, dweight: need_weight, dbias: need_bias}
  contiguous: [grad, x, weight, mean, rstd]
  reuse: {dx: [grad, x]}
  scratch: true
  flops: 8 * x.numel()
  split: "*rows _, *rows _, _, *rows, *rows -> *rows _, _, _"
  test:
    dtypes: [float]
    args:
      - "randn(3, 7), randn(3, 7), None, None, uniform(1, 2, 3), True, True, False"
      - "randn(3, 7), randn(3, 7), randn(7), randn(3), uniform(1, 2, 3), False, False, True"
      - "randn(131, 1031), randn(131, 1031), randn(1031), randn(131), uniform(1, 2, 131), True, True, True"
