# Circular and hyperbolic functions. tanh is among the activations.

- op: "sin(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * cos(x)"}
  test: {torch: "torch.sin(x)", dtypes: [float, half]}

- op: "cos(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * -sin(x)"}
  test: {torch: "torch.cos(x)", dtypes: [float, half]}

- op: "tan(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * (1 + out * out)"}
  test: {torch: "torch.tan(x)", dtypes: [float, half], domain: [-1.3, 1.3]}

- op: "asin(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * rsqrt(1 - x * x)"}
  test: {torch: "torch.asin(x)", dtypes: [float, half], domain: [-0.9, 0.9]}

- op: "acos(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * -rsqrt(1 - x * x)"}
  test: {torch: "torch.acos(x)", dtypes: [float, half], domain: [-0.9, 0.9]}

- op: "atan(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (1 + x * x)"}
  test: {torch: "torch.atan(x)", dtypes: [float, half]}

- op: "sinh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * cosh(x)"}
  test: {torch: "torch.sinh(x)", dtypes: [float, half]}

- op: "cosh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * sinh(x)"}
  test: {torch: "torch.cosh(x)", dtypes: [float, half]}

- op: "asinh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * rsqrt(x * x + 1)"}
  test: {torch: "torch.asinh(x)", dtypes: [float, half]}

- op: "acosh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * rsqrt(x * x - 1)"}
  test: {torch: "torch.acosh(x)", dtypes: [float, half], domain: [1.2, 4]}

- op: "atanh(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (1 - x * x)"}
  test: {torch: "torch.atanh(x)", dtypes: [float, half], domain: [-0.9, 0.9]}

- op: "atan2(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad * b * inverse_square_length(a, b)"
    b: "grad * -a * inverse_square_length(a, b)"
  test: {torch: "torch.atan2(a, b)", dtypes: [float, half]}

- op: "hypot(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad * (a / out)"
    b: "grad * (b / out)"
  test: {torch: "torch.hypot(a, b)", dtypes: [float, half]}
