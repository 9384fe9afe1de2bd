# Arithmetic on two or more tensors.

- op: "add(a: Tensor, b: Tensor, alpha: Scalar = 1) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(is_floating(dtype) || !is_floating(alpha.dtype()), "alpha must be an integer for {} tensors", dtype);
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad"
    b: "scaled(grad, alpha)"
  test:
    torch: "torch.add(a, b, alpha=alpha)"
    dtypes: [float, half, int, bool]
    attrs: [{}, {alpha: 3}]

- op: "sub(a: Tensor, b: Tensor, alpha: Scalar = 1) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(a.dtype != DType::Bool && b.dtype != DType::Bool, "bool tensors cannot be subtracted; use ^ or ~");
    require(is_floating(dtype) || !is_floating(alpha.dtype()), "alpha must be an integer for {} tensors", dtype);
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad"
    b: "scaled(grad, negated(alpha))"
  test: {torch: "torch.sub(a, b, alpha=alpha)", dtypes: [float, half, int], attrs: [{}, {alpha: 3}]}

- op: "mul(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad * b"
    b: "grad * a"
  test: {torch: "torch.mul(a, b)", dtypes: [float, half, int, bool]}

- op: "div(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad / b"
    b: "-grad * ((a / b) / b)"
  test: {torch: "torch.div(a, b)", dtypes: [float, half, int], domain: {b: [1, 4]}}

- op: "div_floor(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  can_fail: true
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "zeros(a.shape, a.dtype)"
    b: "zeros(b.shape, b.dtype)"
  test:
    torch: "torch.div(a, b, rounding_mode='floor')"
    dtypes: [float, half, int]
    domain: {b: [1, 4]}

- op: "div_trunc(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  can_fail: true
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "zeros(a.shape, a.dtype)"
    b: "zeros(b.shape, b.dtype)"
  test:
    torch: "torch.div(a, b, rounding_mode='trunc')"
    dtypes: [float, half, int]
    domain: {b: [1, 4]}

- op: "remainder(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  can_fail: true
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad"
    b: "-grad * div_floor(a, b)"
  test: {torch: "torch.remainder(a, b)", dtypes: [float, half, int], domain: {b: [1, 4]}}

- op: "fmod(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  can_fail: true
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad"
    b: "-grad * div_trunc(a, b)"
  test: {torch: "torch.fmod(a, b)", dtypes: [float, half, int], domain: {b: [1, 4]}}

- op: "pow(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "pow_backward(grad, a, b)"
    b: "grad * pow_exponent_slope(a, b, out)"
  test: {torch: "torch.pow(a, b)", dtypes: [float, half, int], domain: [0.3, 3]}

- op: "pow_backward(dy: Tensor, a: Tensor, b: Tensor) -> Tensor"
  doc: The gradient of pow's base.
  elementwise: true
  dtypes: promote_float
  reuse: {out: [dy, a, b]}
  grad:
    a: "pow_backward(grad * dy * b, a, where(eq(b, 0), 0, to(b, out.dtype) - 1))"
    b: "grad * dy * pow(a, b - 1) * (1 + b * log(to(a, out.dtype)))"
    dy: "pow_backward(grad, a, b)"
  test: {torch: "torch.where(b == 0, 0, dy * (b * a ** (b - 1)))", domain: [0.3, 3]}

- op: "maximum(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "maximum_backward(grad, a, b)"
    b: "maximum_backward(grad, b, a)"
  test: {torch: "torch.maximum(a, b)", dtypes: [float, half, int, bool]}

- op: "minimum(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "maximum_backward(grad, b, a)"
    b: "maximum_backward(grad, a, b)"
  test: {torch: "torch.minimum(a, b)", dtypes: [float, half, int, bool]}

- op: "maximum_backward(dy: Tensor, a: Tensor, b: Tensor) -> Tensor"
  doc: The gradient where a is the greater, and half of it at a tie.
  elementwise: true
  dtypes: promote_float
  reuse: {out: [dy, a, b]}
  grad:
    a: "zeros(a.shape, a.dtype)"
    b: "zeros(b.shape, b.dtype)"
    dy: "maximum_backward(grad, a, b)"
  test: {torch: "torch.where(a < b, 0, torch.where(a == b, dy / 2, dy))"}

- op: "copysign(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad * where(eq(a, 0), 0, out / a)"
    b: "zeros(b.shape, b.dtype)"
  test: {torch: "torch.copysign(a, b)", dtypes: [float, half]}

- op: "logaddexp(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [a, b]}
  inplace: a
  grad:
    a: "grad * sigmoid(a - b)"
    b: "grad * sigmoid(b - a)"
  test: {torch: "torch.logaddexp(a, b)", dtypes: [float, half]}

- op: "add_n(terms: list[Tensor]) -> Tensor"
  doc: The sum of the terms, from left to right.
  elementwise: true
  dtypes: promote
  infer: require(!terms.empty(), "needs at least one term");
  reuse: {out: [terms]}
  grad: {terms: grad}
  test:
    torch: "sum(terms[1:], terms[0])"
    dtypes: [float, int]
    args:
      - "[randn(7, 11)]"
      - "[randn(7, 11), randn(7, 11)]"
      - "[randn(7, 11), randn(11), randn(11, 7).T, randn(7, 11)]"
      - "[randn(131, 1021) for _ in range(3)]"
      - "[randn(67) for _ in range(11)]"
