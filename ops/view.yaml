# Ops whose result shares its argument's storage.

- op: "view(x: Tensor, shape: list[int]) -> Tensor"
  view: x
  layout: viewed(x, shape)
  grad: {x: "reshape(grad, x.shape)"}

- op: "permute(x: Tensor, dims: list[Dim]) -> Tensor"
  view: x
  layout: permuted(x, dims)
  grad: {x: "permute(grad, inverse_permutation(dims))"}

- op: "transpose(x: Tensor, dim0: Dim, dim1: Dim) -> Tensor"
  view: x
  layout: transposed(x, dim0, dim1)
  grad: {x: "transpose(grad, dim0, dim1)"}

- op: "expand(x: Tensor, shape: list[int]) -> Tensor"
  view: x
  layout: expanded(x, shape)
  grad: {x: "sum_to(grad, x.shape)"}

- op: "squeeze(x: Tensor, dim: Dim) -> Tensor"
  view: x
  layout: squeezed(x, dim)
  grad: {x: "reshape(grad, x.shape)"}

- op: "unsqueeze(x: Tensor, dim: int) -> Tensor"
  view: x
  layout: unsqueezed(x, dim)
  grad: {x: "reshape(grad, x.shape)"}

- op: "select(x: Tensor, dim: Dim, index: int) -> Tensor"
  view: x
  layout: selected(x, dim, index)
  grad:
    x: add_to_part(total, x.layout, grad, [&](Tensor all) { return select(all, dim, index); })

- op: "slice(x: Tensor, dim: Dim, start: int, stop: int, step: int = 1) -> Tensor"
  view: x
  layout: sliced(x, dim, start, stop, step)
  grad:
    x: add_to_part(total, x.layout, grad,
                   [&](Tensor all) { return slice(all, dim, start, stop, step); })

- op: "diagonal(x: Tensor, offset: int, dim1: Dim, dim2: Dim) -> Tensor"
  view: x
  layout: diagonal_of(x, offset, dim1, dim2)
  grad:
    x: add_to_part(total, x.layout, grad,
                   [&](Tensor all) { return diagonal(all, offset, dim1, dim2); })

- op: "unfold(x: Tensor, dim: Dim, size: int, step: int) -> Tensor"
  view: x
  layout: unfolded(x, dim, size, step)
  grad: {x: "unfold_gradient(grad, x.layout, dim, size, step)"}

- op: "as_strided(x: Tensor, shape: list[int], strides: list[int], offset: int) -> Tensor"
  doc: The offset counts from the start of the storage.
  view: x
  layout: strided_layout(shape, strides, x.dtype, offset)
  grad: {x: "as_strided_gradient(grad, x.layout, out.layout)"}

- op: "alias(x: Tensor) -> Tensor"
  view: x
  layout: Layout(x)
  grad: {x: grad}

- op: "detach(x: Tensor) -> Tensor"
  view: x
  layout: Layout(x)
  grad: none

- op: "view_dtype(x: Tensor, dtype: DType) -> Tensor"
  doc: The same bytes as another dtype.
  view: x
  layout: reinterpreted(x, dtype)
  grad: none
