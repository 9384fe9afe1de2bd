# Ops that make tensors or move their elements.

- op: "copy(dst: Tensor, src: Tensor) -> Tensor"
  doc: src, broadcast to dst's shape and converted to its dtype.
  elementwise: true
  infer: require_expands(src, dst.shape);
  shape: dst.shape
  unread: [dst]
  reuse: {out: [src]}
  inplace: dst
  grad:
    dst: zeros(dst.shape, dst.dtype)
    src: grad
  test: {torch: "dst.clone().copy_(src)", dtypes: [float, half, int, bool]}

- op: "cast(x: Tensor, dtype: DType) -> Tensor"
  doc: A copy of x in this dtype.
  elementwise: true
  reuse: {out: [x]}
  grad: {x: grad}
  test:
    torch: "x.to(dtype, copy=True)"
    dtypes: [float, half, int, bool]
    domain: [0, 9]
    attrs: [{dtype: float64}, {dtype: bfloat16}, {dtype: int32}]

- op: "full(shape: list[int], value: Scalar, dtype: DType) -> Tensor"
  infer: require_fits(value, dtype);
  shape: shape
  split: {axes: "-> *all", shape: shape}
  grad: none
  test:
    torch: "torch.full(shape, value, dtype=dtype)"
    dtypes: [float, half, int, bool]
    args: ["[], 1, dtype", "[7, 11], 3, dtype", "[131, 1021], 0, dtype"]

- op: "arange(count: int, start: Scalar, step: Scalar, dtype: DType) -> Tensor"
  doc: start + i * step, for i below count.
  shape: Dims{count}
  grad: none
  test:
    torch: "(start + step * torch.arange(count, dtype=torch.float64)).to(dtype)"
    dtypes: [float, half, int]
    args: ["0, 0, 1, dtype", "37, 100, -2, dtype", "131071, 0.5, 0.001, dtype"]

- op: "cat(tensors: list[Tensor], dim: Dim) -> Tensor"
  dtypes: promote
  shape: joined_shape(tensors, dim)
  strides: joined_strides(tensors, out_shape)
  split: all_but(dim)
  grad: {tensors: "split_like(grad, tensors.layouts, dim)"}
  test:
    torch: "torch.cat(tensors, dim)"
    dtypes: [float, half, int, bool]
    args:
      - "[randn(3, 5)], 0"
      - "[randn(3, 5), randn(3, 0), randn(7, 3).T], 1"
      - "[randn(2, 3, 5), randn(4, 3, 5)], -3"
      - "[randn(131, 509), randn(131, 1021)], 1"

- op: "flip(x: Tensor, dims: list[Dim]) -> Tensor"
  infer: require_distinct(dims);
  shape: x.shape
  split: all_but(dims)
  grad: {x: "flip(grad, dims)"}
  test:
    torch: "torch.flip(x, dims)"
    dtypes: [float, half, int, bool]
    args: ["randn(), [0]", "randn(3, 5, 7), [0, 2]", "randn(7, 5).T, [1]", "randn(131, 1021), [0]"]

- op: "tril(x: Tensor, diagonal: int = 0) -> Tensor"
  infer: require(x.ndim() >= 2, "needs at least 2 dimensions, got {}", x);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  split: {axes: "*b m n -> *b m n", starts: {m: diagonal, n: -diagonal}}
  grad: {x: "tril(grad, diagonal)"}
  test:
    torch: "torch.tril(x, diagonal)"
    dtypes: [float, half, int, bool]
    args: ["randn(5, 7)", "randn(2, 7, 5), -2", "randn(7, 5).T, 9", "randn(257, 509), 3"]

- op: "triu(x: Tensor, diagonal: int = 0) -> Tensor"
  infer: require(x.ndim() >= 2, "needs at least 2 dimensions, got {}", x);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  split: {axes: "*b m n -> *b m n", starts: {m: diagonal, n: -diagonal}}
  grad: {x: "triu(grad, diagonal)"}
  test:
    torch: "torch.triu(x, diagonal)"
    dtypes: [float, half, int, bool]
    args: ["randn(5, 7)", "randn(2, 7, 5), -2", "randn(7, 5).T, 9", "randn(257, 509), 3"]
