# Activations. Each has a one-pass gradient in activation_backward.yaml.

- op: "relu(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "relu_backward(grad, out)"}
  test: {torch: "F.relu(x)", dtypes: [float, half, int]}

- op: "sigmoid(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "sigmoid_backward(grad, out)"}
  test: {torch: "torch.sigmoid(x)", dtypes: [float, half]}

- op: "tanh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "tanh_backward(grad, out)"}
  test: {torch: "torch.tanh(x)", dtypes: [float, half]}

- op: "gelu(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "gelu_backward(grad, x)"}
  test: {torch: "F.gelu(x)", dtypes: [float, half]}

- op: "gelu_tanh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "gelu_tanh_backward(grad, x)"}
  test: {torch: "F.gelu(x, approximate='tanh')", dtypes: [float, half]}

- op: "silu(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "silu_backward(grad, x)"}
  test: {torch: "F.silu(x)", dtypes: [float, half]}

- op: "mish(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "mish_backward(grad, x)"}
  test: {torch: "F.mish(x)", dtypes: [float, half]}

- op: "log_sigmoid(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "log_sigmoid_backward(grad, x)"}
  test: {torch: "F.logsigmoid(x)", dtypes: [float, half]}

- op: "hardswish(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "hardswish_backward(grad, x)"}
  test: {torch: "F.hardswish(x)", dtypes: [float, half]}

- op: "hardsigmoid(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "hardsigmoid_backward(grad, x)"}
  test: {torch: "F.relu6(x + 3) / 6", dtypes: [float, half]}

- op: "leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "leaky_relu_backward(grad, x, slope)"}
  test: {torch: "F.leaky_relu(x, slope)", dtypes: [float, half], attrs: {slope: 0.2}}

- op: "elu(x: Tensor, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "elu_backward(grad, x, alpha, scale, input_scale)"}
  test:
    torch: "aten.elu(x, alpha, scale, input_scale)"
    dtypes: [float, half]
    attrs: {alpha: 1.5, scale: 1.1, input_scale: 0.7}

- op: "softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor"
  elementwise: true
  dtypes: same_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "softplus_backward(grad, x, beta, threshold)"}
  test:
    torch: "F.softplus(x, beta, threshold)"
    dtypes: [float, half]
    attrs: {beta: 2.0, threshold: 4.0}

- op: "hardtanh(x: Tensor, low: float = -1.0, high: float = 1.0) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "hardtanh_backward(grad, out, low, high)"}
  test: {torch: "F.hardtanh(x, low, high)", dtypes: [float, half], attrs: {low: -1.0, high: 2.0}}

- op: "swiglu(gate: Tensor, up: Tensor) -> Tensor"
  doc: silu(gate) * up, in one pass.
  elementwise: true
  dtypes: promote_float
  reuse: {out: [gate, up]}
  grad: {"gate, up": "swiglu_backward(grad, gate, up)"}
  test: {torch: "F.silu(gate) * up", dtypes: [float, half]}
