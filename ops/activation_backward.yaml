# The gradients of the activations, from their input `x` or their output `y`.

- op: "relu_backward(grad: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, grad})
  reuse: {out: [grad, y]}
  test: {torch: "aten.threshold_backward(grad, y, 0)"}

- op: "sigmoid_backward(grad: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, grad})
  reuse: {out: [grad, y]}
  test: {torch: "aten.sigmoid_backward(grad, y)"}

- op: "tanh_backward(grad: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, grad})
  reuse: {out: [grad, y]}
  test: {torch: "aten.tanh_backward(grad, y)"}

- op: "gelu_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.gelu_backward(grad, x)"}

- op: "gelu_tanh_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.gelu_backward(grad, x, approximate='tanh')"}

- op: "silu_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.silu_backward(grad, x)"}

- op: "mish_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.mish_backward(grad, x)"}

- op: "log_sigmoid_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "grad * torch.sigmoid(-x)"}

- op: "hardswish_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.hardswish_backward(grad, x)"}

- op: "hardsigmoid_backward(grad: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.hardsigmoid_backward(grad, x)"}

- op: "leaky_relu_backward(grad: Tensor, x: Tensor, slope: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test: {torch: "aten.leaky_relu_backward(grad, x, slope, False)", attrs: {slope: 0.2}}

- op: "elu_backward(grad: Tensor, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test:
    torch: "aten.elu_backward(grad, alpha, scale, input_scale, False, x)"
    attrs: {alpha: 1.5, scale: 1.1, input_scale: 0.7}

- op: "softplus_backward(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, grad})
  reuse: {out: [grad, x]}
  test:
    torch: "aten.softplus_backward(grad, x, beta, threshold)"
    attrs: {beta: 2.0, threshold: 4.0}

- op: "hardtanh_backward(grad: Tensor, y: Tensor, low: float, high: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, grad})
  reuse: {out: [grad, y]}
  test: {torch: "aten.hardtanh_backward(grad, y, low, high)", attrs: {low: -1.0, high: 2.0}}

- op: "swiglu_backward(grad: Tensor, gate: Tensor, up: Tensor) -> (gate_grad, up_grad)"
  elementwise: true
  dtypes: promote_float
  reuse: {gate_grad: [gate, grad, up], up_grad: [up, grad, gate]}
  test: {torch: "aten.silu_backward(grad * up, gate), grad * F.silu(gate)"}
