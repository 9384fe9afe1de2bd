# Ops whose indices name whole slices. Indices are int64 or int32, and all are checked before
# anything is written.

- op: "embedding(weight: Tensor, ids: Tensor, dtype: DType, padding_idx: int = -1) -> Tensor"
  doc: The table's rows, converted to dtype. The row padding_idx gets no gradient.
  infer: |
    require(weight.ndim() == 2, "the table must have 2 dimensions, got {}", weight);
    require_indices(ids);
  shape: ids.shape + Dims{weight.shape[1]}
  can_fail: true
  flops: out.numel()
  split: "_ d, *at -> *at d"
  grad:
    weight: embedding_backward_(or_zeros(total, weight.layout), to(grad, weight.dtype), ids, padding_idx)
  test:
    - torch: "F.embedding(ids, weight, padding_idx if padding_idx >= 0 else None).to(dtype)"
      dtypes: [float, half]
      args:
        - "randn(5, 7), ints(0, 5), dtype"
        - "randn(5, 7), ints(0, 5, 3, 4).int(), dtype"
        - "randn(7, 5).T, ints(0, 5, 4, 3).T, dtype"
        - "randn(97, 257), ints(0, 97, 3, 171), dtype, 2"
    - torch: "weight[ids].to(dtype)"
      dtypes: [half]
      args: ["randn(11, 67), ints(0, 11, 3, 4), float32"]

- op: "embedding_backward(table: Tensor, dy: Tensor, ids: Tensor, padding_idx: int = -1) -> Tensor"
  doc: Adds each row of dy to the row of the table that its id names.
  dtypes: same({table, dy})
  infer: |
    require_indices(ids);
    require(table.ndim() == 2 && dy.shape == ids.shape + Dims{table.shape[1]},
            "the gradient {} does not match the ids {} and the table {}", dy, ids, table);
  shape: table.shape
  reuse: {out: [table]}
  inplace: table
  can_fail: true
  flops: dy.numel()
  split: "+_ d, *at d, *at -> _ d"
  grad:
    dy: embedding(grad, ids, dy.dtype) * unsqueeze(ne(ids, padding_idx), -1)
    table: grad
  test:
    torch: "table.index_put((ids,), dy * (ids != padding_idx)[..., None], True)"
    args:
      - "randn(5, 7), randn(3, 4, 7), ints(0, 5, 3, 4), 2"
      - "randn(97, 257), randn(513, 257), ints(0, 97, 513)"

- op: "index_select(x: Tensor, dim: Dim, index: Tensor) -> Tensor"
  shape: selected_shape(x, dim, index)
  can_fail: true
  split: "*dim _ *rest, i -> *dim i *rest"
  grad: {x: "index_add_(or_zeros(total, x.layout), dim, index, grad)"}
  test:
    torch: "x.index_select(dim, index)"
    dtypes: [float, half, int, bool]
    args:
      - "randn(), 0, ints(0, 1, 1)"
      - "randn(3, 5, 7), 1, ints(0, 5, 9)"
      - "randn(7, 5).T, 1, ints(0, 7).int()"
      - "randn(131, 509), 1, ints(0, 509, 1021)"

- op: "index_add(x: Tensor, dim: Dim, index: Tensor, source: Tensor, alpha: Scalar = 1) -> Tensor"
  dtypes: same({x, source})
  infer: |
    const Dims expected = selected_shape(x, dim, index);
    require(source.shape == expected, "the source must have shape {}, got {}", expected, source);
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: "+*dim _ *rest, i, *dim i *rest -> *dim _ *rest"
  grad:
    source: scaled(index_select(grad, dim, index), alpha)
    x: grad
  test:
    torch: "x.index_add(dim, index, source, alpha=alpha)"
    dtypes: [float, int]
    args:
      - "randn(5), 0, ints(0, 5, 9), randn(9)"
      - "randn(3, 5, 7), 1, ints(0, 5, 9), randn(3, 9, 7), 2"
      - "randn(131, 509), 1, ints(0, 509, 1021), randn(131, 1021)"

- op: "index_get(x: Tensor, indices: list[Tensor], dim: int = 0) -> Tensor"
  doc: x[:, ..., i, j, ...] for indices that broadcast together and apply to dim, dim + 1 and so on.
  shape: indexed_shape(x, indices, dim)
  can_fail: true
  split: "*dim *indices *rest, *at -> *dim *at *rest"
  grad: {x: "index_put_(or_zeros(total, x.layout), indices, grad, dim, true)"}
  test:
    torch: "x[(slice(None),) * dim + tuple(indices)]"
    dtypes: [float, half, int, bool]
    args:
      - "randn(5, 7), [ints(-5, 5, 3, 2)]"
      - "randn(2, 5, 7, 3), [ints(-5, 5, 4, 1), ints(0, 7, 3).int()], 1"
      - "randn(131, 509), [ints(0, 131, 131, 1), ints(0, 509, 1021)]"

- op: "index_put(x: Tensor, indices: list[Tensor], values: Tensor, dim: int = 0, accumulate: bool = false) -> Tensor"
  doc: Writes or adds the broadcast values where index_get would read. The last write wins.
  dtypes: same({x, values})
  infer: require_expands(values, indexed_shape(x, indices, dim));
  shape: x.shape
  reuse: {out: [x]}
  inplace: x
  can_fail: true
  split: "+*dim *indices *rest, *at, *dim *at *rest -> *dim *indices *rest"
  grad:
    values: index_get(grad, indices, dim)
    x: "accumulate ? grad : index_put(grad, indices, zeros(Dims{}, x.dtype), dim, false)"
  test:
    torch: "aten.index_put(x, [None] * dim + indices, values, accumulate)"
    dtypes: [float, int, bool]
    args:
      - "randn(5, 7), [permutation(5)[:3] - 5], randn(7)"
      - "randn(5, 7), [permutation(7)[:4]], randn(), 1"
      - "randn(2, 5, 7, 3), [ints(-5, 5, 4, 1), ints(0, 7, 3)], randn(2, 4, 3, 3), 1, True"
      - "randn(131, 509), [ints(0, 131, 257)], randn(257, 509), 0, True"

- op: "nonzero(x: Tensor, count: int) -> Tensor"
  doc: The positions of the first count elements that are not zero, a row each; -1 past the last.
  shape: "Dims{count, x.ndim()}"
  out_dtype: DType::Int64
  contiguous: [x]
  grad: none
  test:
    torch: "torch.nonzero_static(x, size=count)"
    dtypes: [float, half, int, bool]
    args: ["randn(3, 5, 7) * bools(3, 5, 7), 105", "randn(131, 1021) * bools(1021), 4099"]
