# Matrix products. Operands may have any strides: the kernels pack them a tile at a time.

- op: "matmul(a: Tensor, b: Tensor, addend: Tensor? = None) -> Tensor"
  doc: "a @ b + addend, for matrices whose batch dimensions broadcast."
  dtypes: same
  shape: product_shape(a, b, addend)
  strides: product_strides(out_shape, addend)
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * a.size(-1)
  grad:
    a: matmul_left_gradient(grad, b, a.layout, total)
    b: matmul_right_gradient(grad, a, b.layout, total)
    addend: grad
  test:
    - torch: "a @ b if addend is None else a @ b + addend"
      dtypes: [float, half]
      tolerance: 4
      args:
        - "randn(7, 5), randn(5, 19)"
        - "randn(5, 7).T, randn(19, 5).T, randn(7, 19)"
        - "randn(7, 5), randn(5, 9), randn(9, 7).T"
        - "randn(1, 9), randn(9, 3), randn(3)"
        - "randn(9, 3), randn(3, 1)"
        - "randn(3, 5, 4), randn(4, 7), randn(3, 5, 7)"
        - "randn(2, 1, 5, 3), randn(3, 3, 7), randn(5, 1)"
        - "randn(5, 0), randn(0, 3), randn(5, 3)"
        - "randn(131, 67) / 8, randn(67, 259), randn(131, 259)"
    - torch: "a @ b + addend"
      dtypes: [int]
      args: ["ints(0, 9, 2, 7, 35).to(dtype), ints(0, 9, 35, 3).to(dtype), ints(0, 9, 3).to(dtype)"]

- op: "matmul_as(a: Tensor, b: Tensor, addend: Tensor?, dtype: DType) -> Tensor"
  doc: "matmul for floats of mixed width: it multiplies in a's precision and stores `dtype`."
  infer: require_mixable(a, {b, addend}); require(is_floating(dtype), "cannot store {}", dtype)
  shape: product_shape(a, b, addend)
  strides: product_strides(out_shape, addend)
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * a.size(-1)
  grad:
    a: matmul_left_gradient(grad, b, a.layout, total)
    b: matmul_right_gradient(grad, a, b.layout, total)
    addend: grad
  test:
    - torch: "a @ b + addend"
      args: ["randn(7, 5), randn(5, 19), randn(7, 19), dtype"]
    - torch: "(a.float() @ b.float() + addend).to(dtype)"
      dtypes: [half]
      tolerance: 4
      args: ["randn(5, 7).T, randn(5, 19), randn(7, 19).float(), float32"]

- op: "linear(x: Tensor, weight: Tensor, bias: Tensor? = None, addend: Tensor? = None) -> Tensor"
  doc: "x @ weight.T + bias + addend in x's dtype, to which the others convert a tile at a time."
  infer: require_mixable(x, {weight, bias, addend})
  shape: linear_shape(x, weight, bias, addend)
  accepts: {x: has_even_rows(x), addend: has_even_rows(addend)}
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * x.size(-1)
  grad:
    bias: column_sum(grad)
    weight: linear_weight_gradient(grad, x, weight.layout, total)
    x: linear(grad, t(weight), Tensor(), total)
    addend: grad
  test:
    torch: "F.linear(x, weight, bias) + (0 if addend is None else addend)"
    dtypes: [float, half]
    tolerance: 4
    args:
      - "randn(7, 5), randn(19, 5)"
      - "randn(3, 5, 7), randn(7, 9).T, randn(9), randn(3, 5, 9)"
      - "randn(5), randn(3, 5), randn(3)"
      - "randn(9, 5), randn(1, 5), randn(1)"
      - "randn(0, 5), randn(3, 5), randn(3)"
      - "randn(131, 67) / 8, randn(259, 67), randn(259), randn(131, 259)"

- op: "column_sum(x: Tensor) -> Tensor"
  doc: "The sum over all dimensions but the last, kept in float32 for the 16-bit floats."
  dtypes: same_float
  infer: require(x.ndim() >= 1, "x has no dimensions")
  shape: Dims{x.size(-1)}
  out_dtype: accumulator(dtype)
  accepts: {x: has_packed_rows(x)}
  scratch: true
  grad:
    x: expand(grad, x.shape)
  test:
    torch: "x.reshape(-1, x.shape[-1]).sum(0, dtype=torch.promote_types(x.dtype, torch.float32))"
    dtypes: [float, half]
    tolerance: 4
    args: ["randn(7)", "randn(3, 5, 19)", "randn(5, 1)", "randn(0, 3)", "randn(67, 2051)"]
