# Running reductions along one dimension.

- op: "cumsum(x: Tensor, dim: Dim, reverse: bool = false) -> Tensor"
  dtypes: sum_type(x)
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  split: all_but(dim)
  grad: {x: "cumsum(grad, dim, !reverse)"}
  test:
    torch: "x.flip(dim).cumsum(dim).flip(dim) if reverse else x.cumsum(dim)"
    dtypes: [float, int, bool]
    args: ["lanes()", "randn(5, 37), 1, True"]

- op: "cumprod(x: Tensor, dim: Dim) -> Tensor"
  dtypes: sum_type(x)
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  split: all_but(dim)
  grad: {x: "cumprod_backward(grad, x, dim)"}
  test:
    torch: "x.cumprod(dim)"
    dtypes: [float, int]
    args: ["randn(3, 5, 7), 1", "randn(9, 4).round(), 1", "uniform(0.99, 1.01, 131, 1021), 0"]

- op: "cumprod_backward(grad: Tensor, x: Tensor, dim: Dim) -> Tensor"
  dtypes: same_float
  infer: require(grad.shape == x.shape, "the gradient {} does not match {}", grad, x);
  shape: x.shape
  reuse: {out: [grad]}
  split: all_but(dim)
  test:
    torch: "aten.cumprod_backward(grad, x, dim, x.cumprod(dim))"
    dtypes: [float]
    args: ["randn(3, 5, 7), randn(3, 5, 7), 1"]

- op: "cummax(x: Tensor, dim: Dim) -> (values, indices)"
  doc: The last of equal values wins.
  shape: x.shape
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  reuse: {values: [x]}
  split: all_but(dim)
  grad: {x: "send_back(grad, indices, x.shape, dim)"}
  test:
    torch: "x.cummax(dim)"
    dtypes: [float, half, int, bool]
    args: lanes()

- op: "cummin(x: Tensor, dim: Dim) -> (values, indices)"
  doc: The last of equal values wins.
  shape: x.shape
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  reuse: {values: [x]}
  split: all_but(dim)
  grad: {x: "send_back(grad, indices, x.shape, dim)"}
  test:
    torch: "x.cummin(dim)"
    dtypes: [float, half, int, bool]
    args: lanes()
