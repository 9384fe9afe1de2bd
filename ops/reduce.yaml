# Reductions over any set of dimensions. Floats accumulate in float64.

- op: "sum(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  doc: An empty list of dims reduces nothing, here and in every reduction.
  dtypes: sum_type(x)
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Sum)
  grad: {x: "spread(grad, x.shape, dims)"}
  test:
    torch: "x.sum(dims, keepdim)"
    dtypes: [float, half, int, bool]
    args: reductions()

- op: "mean(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: same_float
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Mean)
  grad: {x: "spread(grad / count_in(x.shape, dims), x.shape, dims)"}
  test:
    torch: "x.mean(dims, keepdim)"
    dtypes: [float, half]
    args: reductions()

- op: "prod(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: sum_type(x)
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: {x: "prod_gradient(grad, x, dims)"}
  test:
    torch: "x.prod(dims[0], keepdim)"
    dtypes: [float, int]
    args:
      - "randn(), [0]"
      - "randn(3, 0), [1]"
      - "randn(3, 5, 7), [1], True"
      - "randn(9, 4).round(), [1]"
      - "uniform(0.99, 1.01, 131, 1021), [0]"

- op: "amax(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: same
  infer: require_elements(x, dims);
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: {x: "extreme_gradient(grad, x, out, dims)"}
  test:
    torch: "x.amax(dims, keepdim)"
    dtypes: [float, half, int, bool]
    args: reductions()

- op: "amin(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: same
  infer: require_elements(x, dims);
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: {x: "extreme_gradient(grad, x, out, dims)"}
  test:
    torch: "x.amin(dims, keepdim)"
    dtypes: [float, half, int, bool]
    args: reductions()

- op: "any(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: same
  out_dtype: DType::Bool
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: none
  test:
    torch: "x.any(dims, keepdim).bool()"
    dtypes: [float, half, int, bool]
    args: reductions()

- op: "all(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: same
  out_dtype: DType::Bool
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: none
  test:
    torch: "x.all(dims, keepdim).bool()"
    dtypes: [float, half, int, bool]
    args: reductions()

- op: "var(x: Tensor, dims: list[Dim], correction: float = 1.0, keepdim: bool = false) -> Tensor"
  dtypes: same_float
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims)
  grad: {x: "var_gradient(grad, x, dims, correction)"}
  test:
    torch: "x.var(dims, correction=correction, keepdim=keepdim)"
    dtypes: [float, half]
    args: reductions(correction=0.5)

- op: "stddev(x: Tensor, dims: list[Dim], correction: float = 1.0, keepdim: bool = false) -> Tensor"
  dtypes: same_float
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims)
  grad: {x: "var_gradient(over(grad, 2 * out), x, dims, correction)"}
  test:
    torch: "x.std(dims, correction=correction, keepdim=keepdim)"
    dtypes: [float, half]
    args: reductions(correction=0.0)

- op: "vector_norm(x: Tensor, dims: list[Dim], ord: float = 2.0, keepdim: bool = false) -> Tensor"
  dtypes: same_float
  shape: reduced(x.shape, dims, keepdim)
  split:
    - {axes: "reduces(dims, Repeat)", when: ord != 0}
    - reduces(dims)
  grad: {x: "norm_gradient(grad, x, out, dims, ord)"}
  test:
    torch: "torch.linalg.vector_norm(x, ord, dims, keepdim)"
    dtypes: [float, half]
    args:
      - reductions()
      - "randn(5, 37), [0], 0.0"
      - "randn(5, 37), [1], 1.0"
      - "randn(5, 37), [0], 3.0"
      - "randn(5, 37), [1], 0.5"
      - "randn(5, 37), [1], -1.0"
      - "randn(5, 37), [1], inf"
      - "randn(5, 37), [0], -inf"

- op: "logsumexp(x: Tensor, dims: list[Dim], keepdim: bool = false) -> Tensor"
  dtypes: promote_float
  shape: reduced(x.shape, dims, keepdim)
  split: reduces(dims, Repeat)
  grad: {x: "kept(grad, x.shape, dims) * exp(x - kept(out, x.shape, dims))"}
  test:
    torch: "x.logsumexp(dims, keepdim)"
    dtypes: [float, half]
    args: reductions()
