# The gradients of the activations, from their input `x` or their output `y`. `dy` is the
# gradient of that output; their own gradients serve create_graph=True.

- op: "relu_backward(dy: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, dy})
  reuse: {out: [dy, y]}
  grad:
    y: "zeros(y.shape, y.dtype)"
    dy: "relu_backward(grad, y)"
  test: {torch: "aten.threshold_backward(dy, y, 0)"}

- op: "sigmoid_backward(dy: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, dy})
  reuse: {out: [dy, y]}
  grad:
    y: "grad * dy * (1 - 2 * y)"
    dy: "sigmoid_backward(grad, y)"
  test: {torch: "aten.sigmoid_backward(dy, y)"}

- op: "tanh_backward(dy: Tensor, y: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, dy})
  reuse: {out: [dy, y]}
  grad:
    y: "grad * dy * (-2 * y)"
    dy: "tanh_backward(grad, y)"
  test: {torch: "aten.tanh_backward(dy, y)"}

- op: "gelu_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "grad * dy * gelu_curvature(x)"
    dy: "gelu_backward(grad, x)"
  test: {torch: "aten.gelu_backward(*torch.stack(torch.broadcast_tensors(dy, x)))"}

- op: "gelu_tanh_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "grad * dy * gelu_tanh_curvature(x)"
    dy: "gelu_tanh_backward(grad, x)"
  test: {torch: "aten.gelu_backward(dy, x, approximate='tanh')"}

- op: "silu_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "grad * dy * silu_curvature(x)"
    dy: "silu_backward(grad, x)"
  test: {torch: "dy * (s := x.sigmoid()) * (1 + x * (1 - s))"}

- op: "mish_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "grad * dy * mish_curvature(x)"
    dy: "mish_backward(grad, x)"
  test: {torch: "dy * ((t := F.softplus(x).tanh()) + x * x.sigmoid() * (1 - t * t))"}

- op: "log_sigmoid_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "grad * dy * -sigmoid_slope(x)"
    dy: "log_sigmoid_backward(grad, x)"
  test: {torch: "dy * torch.sigmoid(-x)"}

- op: "hardswish_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "2 * hardsigmoid_backward(grad * dy, x)"
    dy: "hardswish_backward(grad, x)"
  test: {torch: "aten.hardswish_backward(dy, x)"}

- op: "hardsigmoid_backward(dy: Tensor, x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "zeros(x.shape, x.dtype)"
    dy: "hardsigmoid_backward(grad, x)"
  test: {torch: "torch.where(x.abs() < 3, dy / 6, 0)"}

- op: "leaky_relu_backward(dy: Tensor, x: Tensor, slope: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "zeros(x.shape, x.dtype)"
    dy: "leaky_relu_backward(grad, x, slope)"
  test: {torch: "aten.leaky_relu_backward(dy, x, slope, False)", attrs: {slope: 0.2}}

- op: "elu_backward(dy: Tensor, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "where(gt(x, 0), 0, elu_backward(grad * dy, x, alpha, scale, input_scale) * input_scale)"
    dy: "elu_backward(grad, x, alpha, scale, input_scale)"
  test:
    torch: "aten.elu_backward(dy, alpha, scale, input_scale, False, x)"
    attrs: {alpha: 1.5, scale: 1.1, input_scale: 0.7}

- op: "softplus_backward(dy: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {x, dy})
  reuse: {out: [dy, x]}
  grad:
    x: "where(gt(x * beta, threshold), 0, grad * dy * beta * sigmoid_slope(x * beta))"
    dy: "softplus_backward(grad, x, beta, threshold)"
  test:
    torch: "aten.softplus_backward(dy, x, beta, threshold)"
    attrs: {beta: 2.0, threshold: 4.0}

- op: "hardtanh_backward(dy: Tensor, y: Tensor, low: float, high: float) -> Tensor"
  elementwise: true
  dtypes: promote_float
  strides: strides_like(out_shape, {y, dy})
  reuse: {out: [dy, y]}
  grad:
    y: "zeros(y.shape, y.dtype)"
    dy: "hardtanh_backward(grad, y, low, high)"
  test: {torch: "aten.hardtanh_backward(dy, y, low, high)", attrs: {low: -1.0, high: 2.0}}

- op: "swiglu_backward(grad: Tensor, gate: Tensor, up: Tensor) -> (gate_grad, up_grad)"
  elementwise: true
  dtypes: promote_float
  reuse: {gate_grad: [gate, grad, up], up_grad: [up, grad, gate]}
  test: {torch: "aten.silu_backward(grad * up, gate), grad * F.silu(gate)"}
