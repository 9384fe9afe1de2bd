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
