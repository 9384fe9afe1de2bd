# Ops that compare the elements along one dimension.

- op: "max_dim(x: Tensor, dim: Dim, keepdim: bool = false) -> (values, indices)"
  doc: The first of equal values wins, and NaN beats any number.
  infer: require_elements(x, Dims{dim});
  shape: reduced(x.shape, Dims{dim}, keepdim)
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  split: reduces(dim)
  grad: {x: "send_back(kept(grad, x.shape, Dims{dim}), kept(indices, x.shape, Dims{dim}), x.shape, dim)"}
  test:
    torch: "x.max(dim, keepdim)"
    dtypes: [float, half, int, bool]
    args: lanes()

- op: "min_dim(x: Tensor, dim: Dim, keepdim: bool = false) -> (values, indices)"
  doc: The first of equal values wins, and NaN beats any number.
  infer: require_elements(x, Dims{dim});
  shape: reduced(x.shape, Dims{dim}, keepdim)
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  split: reduces(dim)
  grad: {x: "send_back(kept(grad, x.shape, Dims{dim}), kept(indices, x.shape, Dims{dim}), x.shape, dim)"}
  test:
    torch: "x.min(dim, keepdim)"
    dtypes: [float, half, int, bool]
    args: lanes()

- op: "argmax(x: Tensor, dim: Dim, keepdim: bool = false) -> Tensor"
  infer: require_elements(x, Dims{dim});
  shape: reduced(x.shape, Dims{dim}, keepdim)
  out_dtype: DType::Int64
  split: reduces(dim)
  grad: none
  test:
    torch: "x.argmax(dim, keepdim)"
    dtypes: [float, half, int]
    args: lanes()

- op: "argmin(x: Tensor, dim: Dim, keepdim: bool = false) -> Tensor"
  infer: require_elements(x, Dims{dim});
  shape: reduced(x.shape, Dims{dim}, keepdim)
  out_dtype: DType::Int64
  split: reduces(dim)
  grad: none
  test:
    torch: "x.argmin(dim, keepdim)"
    dtypes: [float, half, int]
    args: lanes()

- op: "sort(x: Tensor, dim: Dim, descending: bool = false) -> (values, indices)"
  doc: Stable. NaN is greater than any number.
  shape: x.shape
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  scratch: true
  flops: 20 * x.numel()
  split: all_but(dim)
  grad: {x: "send_back(grad, indices, x.shape, dim)"}
  test:
    torch: "x.sort(dim=dim, descending=descending, stable=True)"
    dtypes: [float, half, int, bool]
    args: ["lanes()", "randn(5, 37), 1, True"]

- op: "topk(x: Tensor, dim: Dim, k: int, largest: bool = true) -> (values, indices)"
  doc: The first k of what sort gives.
  infer: |
    const int64_t length = x.ndim() == 0 ? 1 : x.shape[dim];
    require(k >= 0 && k <= length, "k is {}, but dimension {} of {} has {} elements", k, dim, x, length);
  shape: "x.ndim() == 0 ? x.shape : x.shape.with(dim, k)"
  out_dtype: {values: x.dtype, indices: "DType::Int64"}
  scratch: true
  split: all_but(dim)
  grad: {x: "send_back(grad, indices, x.shape, dim)"}
  test:
    torch: "[t.narrow(dim, 0, k) for t in x.sort(dim=dim, descending=largest, stable=True)]"
    dtypes: [float, half, int, bool]
    args: ["randn(5, 37), 1, 4", "randn(9, 5).T, 0, 5, False", "randn(131, 1021), 1, 50"]

- op: "searchsorted(sorted: Tensor, values: Tensor, right: bool = false) -> Tensor"
  doc: Where each value would go in the last dimension of sorted, which has one row or a row for each.
  dtypes: promote
  infer: |
    require(sorted.ndim() == 1 || (sorted.ndim() > 1 && sorted.ndim() == values.ndim() && sorted.shape.first(-1) == values.shape.first(-1)),
            "the sequence {} must have one dimension, or match the values {} in all but the last", sorted, values);
  shape: values.shape
  out_dtype: DType::Int64
  contiguous: [sorted, values]
  split: "*rows _, *rows n -> *rows n"
  grad: none
  test:
    torch: "torch.searchsorted(sorted, values, right=right)"
    dtypes: [float, int]
    args:
      - "randn(37).sort().values, randn(131, 1021)"
      - "randn(3, 9).round().sort().values, randn(3, 11).round(), True"
      - "randn(0), randn(3)"
