# Ops whose result shares its argument's storage.

- op: "view(x: Tensor, shape: list[int]) -> Tensor"
  view: x
  layout: viewed(x, shape)
  grad: {x: "reshape(grad, x.shape)"}
  test:
    torch: "x.view(shape)"
    args:
      - "randn(3, 5, 7), [15, -1]"
      - "randn(), [1, 1]"
      - "randn(5, 12)[:, ::2], [5, 2, 3]"
      - "randn(0, 3), [3, 0]"

- op: "permute(x: Tensor, dims: list[Dim]) -> Tensor"
  view: x
  layout: permuted(x, dims)
  grad: {x: "permute(grad, inverse_permutation(dims))"}
  test:
    torch: "x.permute(dims)"
    args: ["randn(3, 5, 7), [2, 0, -2]", "randn(7, 5).T, [1, 0]", "randn(), []"]

- op: "transpose(x: Tensor, dim0: Dim, dim1: Dim) -> Tensor"
  view: x
  layout: transposed(x, dim0, dim1)
  grad: {x: "transpose(grad, dim0, dim1)"}
  test:
    torch: "x.transpose(dim0, dim1)"
    args: ["randn(3, 5, 7), 0, -1", "randn(5, 7), 1, 1", "randn(), 0, -1"]

- op: "expand(x: Tensor, shape: list[int]) -> Tensor"
  view: x
  layout: expanded(x, shape)
  grad: {x: "sum_to(grad, x.shape)"}
  test:
    torch: "x.expand(shape)"
    args: ["randn(5, 1), [3, -1, 7]", "randn(), [3]", "randn(1), [0]"]

- op: "squeeze(x: Tensor, dim: Dim) -> Tensor"
  view: x
  layout: squeezed(x, dim)
  grad: {x: "reshape(grad, x.shape)"}
  test:
    torch: "x.squeeze(dim)"
    args: ["randn(3, 1, 7), 1", "randn(7, 5).T, 0", "randn(), 0"]

- op: "unsqueeze(x: Tensor, dim: int) -> Tensor"
  view: x
  layout: unsqueezed(x, dim)
  grad: {x: "reshape(grad, x.shape)"}
  test:
    torch: "x.unsqueeze(dim)"
    args: ["randn(3, 7), -1", "randn(7, 5).T, 1", "randn(), 0"]

- op: "select(x: Tensor, dim: Dim, index: int) -> Tensor"
  view: x
  layout: selected(x, dim, index)
  grad:
    x: add_to_part(total, x.layout, grad, [&](Tensor all) { return select(all, dim, index); })
  test:
    torch: "x.select(dim, index)"
    args: ["randn(3, 5, 7), 1, -2", "randn(7, 5).T, 0, 4", "randn(3), 0, 1"]

- op: "slice(x: Tensor, dim: Dim, start: int, stop: int, step: int = 1) -> Tensor"
  view: x
  layout: sliced(x, dim, start, stop, step)
  grad:
    x: add_to_part(total, x.layout, grad,
                   [&](Tensor all) { return slice(all, dim, start, stop, step); })
  test:
    torch: "aten.slice(x, dim, start, stop, step)"
    args: ["randn(3, 9, 5), 1, 1, -1, 3", "randn(7, 5).T, -1, -99, 4", "randn(5), 0, 4, 2"]

- op: "diagonal(x: Tensor, offset: int, dim1: Dim, dim2: Dim) -> Tensor"
  view: x
  layout: diagonal_of(x, offset, dim1, dim2)
  grad:
    x: add_to_part(total, x.layout, grad,
                   [&](Tensor all) { return diagonal(all, offset, dim1, dim2); })
  test:
    torch: "x.diagonal(offset, dim1, dim2)"
    args: ["randn(5, 7), 1, 0, 1", "randn(3, 5, 7), -2, 2, 0", "randn(3, 3), 5, 0, 1"]

- op: "unfold(x: Tensor, dim: Dim, size: int, step: int) -> Tensor"
  view: x
  layout: unfolded(x, dim, size, step)
  grad: {x: "unfold_gradient(grad, x.layout, dim, size, step)"}
  test:
    torch: "x.unfold(dim, size, step)"
    args: ["randn(3, 11), 1, 4, 2", "randn(3, 11).T, 0, 2, 3", "randn(5), 0, 5, 1"]

- op: "as_strided(x: Tensor, shape: list[int], strides: list[int], offset: int) -> Tensor"
  doc: The offset counts from the start of the storage.
  view: x
  layout: strided_layout(shape, strides, x.dtype, offset)
  grad: {x: "as_strided_gradient(grad, x.layout, out.layout)"}
  test:
    torch: "x.as_strided(shape, strides, offset)"
    args:
      - "randn(5, 7), [3, 4], [2, 1], 5"
      - "randn(7, 5).T, [4, 2], [0, 9], 1"
      - "randn(9, 4)[2:], [3], [5], 9"

- op: "alias(x: Tensor) -> Tensor"
  view: x
  layout: Layout(x)
  grad: {x: grad}
  test:
    torch: "aten.alias(x)"
    args: ["randn(7, 5).T"]

- op: "detach(x: Tensor) -> Tensor"
  view: x
  layout: Layout(x)
  grad: none
  test:
    torch: "x.detach()"
    args: ["randn(7, 5).T"]

- op: "view_dtype(x: Tensor, dtype: DType) -> Tensor"
  doc: The same bytes as another dtype.
  view: x
  layout: reinterpreted(x, dtype)
  grad: none
  test:
    torch: "x.view(dtype)"
    args: ["randn(3, 8), uint8", "randn(5, 8)[1:], int32"]
