# Ops whose index has an entry for every element that moves. src has the index's shape, and
# elements that meet are combined in order.

- op: "gather(x: Tensor, dim: Dim, index: Tensor) -> Tensor"
  infer: require_gather(x, dim, index);
  shape: index.shape
  can_fail: true
  split: all_but(dim)
  grad: {x: "scatter_add_(or_zeros(total, x.layout), dim, index, grad)"}
  test:
    torch: "x.gather(dim, index)"
    dtypes: [float, half, int, bool]
    args:
      - "randn(), 0, ints(0, 1)"
      - "randn(5, 7), 1, ints(0, 7, 4, 9)"
      - "randn(7, 5).T, 0, ints(0, 5, 3, 1).expand(3, 7)"
      - "randn(131, 509), 1, ints(0, 509, 131, 1021)"

- op: "scatter(x: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor"
  dtypes: same({x, src})
  infer: require_scatter(x, dim, index, src);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: all_but(dim)
  grad:
    src: gather(grad, dim, index)
    x: scatter(grad, dim, index, zeros(src.shape, src.dtype))
  test:
    torch: "x.scatter(dim, index, src)"
    dtypes: [float, half, int, bool]
    args: scatters(unique=True)

- op: "scatter_add(x: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor"
  dtypes: same({x, src})
  infer: require_scatter(x, dim, index, src);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: all_but(dim)
  grad:
    src: gather(grad, dim, index)
    x: grad
  test:
    torch: "x.scatter_add(dim, index, src)"
    dtypes: [float, int, bool]
    args: scatters()

- op: "scatter_prod(x: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor"
  dtypes: same({x, src})
  infer: require_scatter(x, dim, index, src);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: all_but(dim)
  grad:
    src: scatter_prod_gradient(grad, x, dim, index, src)
    x: grad * scatter_prod(full(x.shape, 1, x.dtype), dim, index, src)
  test:
    torch: "x.scatter_reduce(dim, index, src, 'prod')"
    dtypes: [float, int]
    args: scatters()

- op: "scatter_amax(x: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor"
  dtypes: same({x, src})
  infer: require_scatter(x, dim, index, src);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: all_but(dim)
  grad:
    src: eq(src, gather(out, dim, index)) * gather(tie_share(grad, x, dim, index, src, out), dim, index)
    x: eq(x, out) * tie_share(grad, x, dim, index, src, out)
  test:
    torch: "x.scatter_reduce(dim, index, src, 'amax')"
    dtypes: [float, half, int, bool]
    args: scatters()

- op: "scatter_amin(x: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor"
  dtypes: same({x, src})
  infer: require_scatter(x, dim, index, src);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: all_but(dim)
  grad:
    src: eq(src, gather(out, dim, index)) * gather(tie_share(grad, x, dim, index, src, out), dim, index)
    x: eq(x, out) * tie_share(grad, x, dim, index, src, out)
  test:
    torch: "x.scatter_reduce(dim, index, src, 'amin')"
    dtypes: [float, half, int, bool]
    args: scatters()
