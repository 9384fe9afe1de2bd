- op: "softmax(x: Tensor, dim: Dim) -> Tensor"
  doc: "exp(x), scaled to sum to one along a dimension."
  dtypes: same_float
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  flops: 8 * x.numel()
  split: all_but(dim)
  grad:
    x: softmax_backward(grad, out, dim)
  test:
    torch: "x.softmax(dim)"
    dtypes: [float, half]
    args:
      - "randn(), 0"
      - "randn(3, 5, 7), 1"
      - "randn(37, 5).T, 1"
      - "randn(131, 1021), 1"
      - "randn(2053, 9), 0"

- op: "log_softmax(x: Tensor, dim: Dim) -> Tensor"
  doc: "The logarithm of softmax, without its underflow."
  dtypes: same_float
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  flops: 8 * x.numel()
  split: all_but(dim)
  grad:
    x: log_softmax_backward(grad, out, dim)
  test:
    torch: "x.log_softmax(dim)"
    dtypes: [float, half]
    args:
      - "randn(), 0"
      - "randn(3, 5, 7), 1"
      - "randn(37, 5).T, 1"
      - "randn(131, 1021), 1"
      - "randn(2053, 9), 0"

- op: "softmax_backward(dy: Tensor, result: Tensor, dim: Dim) -> Tensor"
  doc: "The gradient of softmax, from its result."
  dtypes: same_float
  infer: require(dy.shape == result.shape, "dy is {} and the result is {}", dy.shape, result.shape)
  shape: dy.shape
  contiguous: [dy, result]
  reuse: {out: [dy, result]}
  split: all_but(dim)
  grad:
    result: grad * (dy - sum(dy * result, Dims{dim}, true)) - dy * sum(grad * result, Dims{dim}, true)
    dy: softmax_backward(grad, result, dim)
  test:
    torch: "aten._softmax_backward_data(dy, result, dim, dy.dtype)"
    dtypes: [float, half]
    args:
      - "randn(3, 5, 7), randn(3, 5, 7).softmax(1), 1"
      - "randn(67, 2053), randn(67, 2053).softmax(1), 1"

- op: "log_softmax_backward(dy: Tensor, result: Tensor, dim: Dim) -> Tensor"
  doc: "The gradient of log_softmax, from its result."
  dtypes: same_float
  infer: require(dy.shape == result.shape, "dy is {} and the result is {}", dy.shape, result.shape)
  shape: dy.shape
  contiguous: [dy, result]
  reuse: {out: [dy, result]}
  split: all_but(dim)
  grad:
    result: -(grad * exp(result) * sum(dy, Dims{dim}, true))
    dy: grad - sum(grad * exp(result), Dims{dim}, true)
  test:
    torch: "aten._log_softmax_backward_data(dy, result, dim, dy.dtype)"
    dtypes: [float, half]
    args:
      - "randn(3, 5, 7), randn(3, 5, 7).log_softmax(1), 1"
      - "randn(67, 2053), randn(67, 2053).log_softmax(1), 1"
