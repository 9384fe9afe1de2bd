# Choices between tensors, bounds, and fused arithmetic on three.

- op: "where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote({a, b})
  infer: |
    require(condition.dtype == DType::Bool, "the condition must be bool, got {}", condition.dtype);
  reuse: {out: [a, b, condition]}
  grad:
    a: "where(condition, grad, 0)"
    b: "where(condition, 0, grad)"
  test:
    torch: "torch.where(condition, a, b)"
    dtypes: [float, half, int, bool]
    domain: {condition: bool}

- op: "masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor"
  elementwise: true
  dtypes: x.dtype
  infer: |
    require(mask.dtype == DType::Bool, "the mask must be bool, got {}", mask.dtype);
    require(value.ndim() == 0, "the value must have no dimensions, got {}", value);
  reuse: {out: [x, mask]}
  inplace: x
  grad:
    value: "where(mask, grad, 0)"
    x: "masked_fill(grad, mask, 0)"
  test:
    torch: "x.masked_fill(mask, value)"
    dtypes: [float, half, int, bool]
    args: ["randn(7, 11), bools(7, 11), randn()", "randn(131, 1021), bools(1021), 1"]

- op: "clamp(x: Tensor, low: Tensor, high: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [x, low, high]}
  inplace: x
  grad:
    low: "where(logical_and(lt(x, low), lt(low, high)), grad, 0)"
    high: "where(logical_or(gt(x, high), lt(high, low)), grad, 0)"
    x: "where(logical_and(ge(x, low), le(x, high)), grad, 0)"
  test: {torch: "torch.clamp(*torch.broadcast_tensors(x, low, high))", dtypes: [float, half, int]}

- op: "clamp_min(x: Tensor, low: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [x, low]}
  inplace: x
  grad:
    low: "where(lt(x, low), grad, 0)"
    x: "where(ge(x, low), grad, 0)"
  test: {torch: "torch.clamp_min(x, low)", dtypes: [float, half, int]}

- op: "clamp_max(x: Tensor, high: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [x, high]}
  inplace: x
  grad:
    high: "where(gt(x, high), grad, 0)"
    x: "where(le(x, high), grad, 0)"
  test: {torch: "torch.clamp_max(x, high)", dtypes: [float, half, int]}

- op: "lerp(a: Tensor, b: Tensor, weight: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b, weight]}
  inplace: a
  grad:
    weight: "grad * (b - a)"
    b: "grad * weight"
    a: "grad * (1 - weight)"
  test: {torch: "torch.lerp(a, b, weight)", dtypes: [float, half]}

- op: "addcmul(x: Tensor, a: Tensor, b: Tensor, value: Scalar = 1) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [x, a, b]}
  inplace: x
  grad:
    a: "grad * scaled(b, value)"
    b: "grad * scaled(a, value)"
    x: "grad"
  test:
    torch: "torch.addcmul(x, a, b, value=value)"
    dtypes: [float, half, int]
    attrs: {value: 2}

- op: "addcdiv(x: Tensor, a: Tensor, b: Tensor, value: Scalar = 1) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x, a, b]}
  inplace: x
  grad:
    a: "scaled(grad / b, value)"
    b: "scaled(grad * ((a / b) / b), negated(value))"
    x: "grad"
  test:
    torch: "torch.addcdiv(x, a, b, value=value)"
    dtypes: [float, half]
    attrs: {value: 0.5}
    domain: {b: [1, 4]}
