- op: "softmax(x: Tensor, dim: Dim) -> Tensor"
  doc: "exp(x), scaled to sum to one along a dimension."
  dtypes: same_float
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  flops: 8 * x.numel()
  grad:
    x: softmax_backward(grad, out, dim)

- op: "log_softmax(x: Tensor, dim: Dim) -> Tensor"
  doc: "The logarithm of softmax, without its underflow."
  dtypes: same_float
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  flops: 8 * x.numel()
  grad:
    x: log_softmax_backward(grad, out, dim)

- op: "softmax_backward(grad: Tensor, result: Tensor, dim: Dim) -> Tensor"
  doc: "The gradient of softmax, from its result."
  dtypes: same_float
  infer: require(grad.shape == result.shape, "grad is {} and the result is {}", grad.shape, result.shape)
  shape: grad.shape
  contiguous: [grad, result]
  reuse: {out: [grad, result]}

- op: "log_softmax_backward(grad: Tensor, result: Tensor, dim: Dim) -> Tensor"
  doc: "The gradient of log_softmax, from its result."
  dtypes: same_float
  infer: require(grad.shape == result.shape, "grad is {} and the result is {}", grad.shape, result.shape)
  shape: grad.shape
  contiguous: [grad, result]
  reuse: {out: [grad, result]}
