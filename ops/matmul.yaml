# Matrix products. Operands may have any strides: the kernels pack them a tile at a time.

- op: "matmul(a: Tensor, b: Tensor, addend: Tensor? = None) -> Tensor"
  doc: "a @ b + addend, for matrices whose batch dimensions broadcast."
  dtypes: same
  shape: product_shape(a, b, addend)
  strides: product_strides(out_shape, addend)
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * a.size(-1)
  split: "*batch m k, *batch k n, +*batch m n -> *batch m n"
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
  split: "*batch m k, *batch k n, +*batch m n -> *batch m n"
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
  split: "*rows k, n k, +n, +*rows n -> *rows n"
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

- op: "quantized_linear(x: Tensor, blocks: Tensor, type: int, bias: Tensor? = None, addend: Tensor? = None) -> Tensor"
  doc: "linear with a frozen weight in GGUF blocks, which is unpacked a tile at a time."
  shape: quantized_linear_shape(x, blocks, type, bias, addend, false)
  contiguous: [blocks]
  accepts: {x: has_even_rows(x), addend: has_even_rows(addend)}
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * x.size(-1)
  split: "*rows _, n _, +n, +*rows n -> *rows n"
  grad:
    bias: column_sum(grad)
    x: quantized_matmul(grad, blocks, type, total)
    addend: grad
  test:
    torch: "F.linear(x, dequantized(blocks, type).to(x.dtype), bias) + (0 if addend is None else addend)"
    dtypes: [float32]
    tolerance: 8
    args:
      - "randn(32), quantized(2, 3, 32), 2"
      - "randn(2, 3, 64), quantized(8, 5, 64), 8, randn(5), randn(2, 3, 5)"
      - "randn(96, 19).T, quantized(6, 67, 96), 6, randn(67)"
      - "randn(0, 32), quantized(3, 5, 32), 3"
      - "randn(131, 256) / 8, quantized(12, 259, 256), 12, randn(259), randn(131, 259)"

- op: "quantized_matmul(x: Tensor, blocks: Tensor, type: int, addend: Tensor? = None) -> Tensor"
  doc: "x @ weight + addend, for a weight in GGUF blocks: the gradient of quantized_linear's input."
  shape: quantized_linear_shape(x, blocks, type, {}, addend, true)
  contiguous: [blocks]
  accepts: {x: has_even_rows(x), addend: has_even_rows(addend)}
  reuse: {out: [addend]}
  scratch: true
  flops: 2 * out.numel() * x.size(-1)
  split: "*rows n, n _, +*rows _ -> *rows _"
  grad:
    x: quantized_linear(grad, blocks, type, Tensor(), total)
    addend: grad
  test:
    torch: "x @ dequantized(blocks, type).to(x.dtype) + (0 if addend is None else addend)"
    dtypes: [float32]
    tolerance: 8
    args:
      - "randn(3), quantized(7, 3, 32), 7"
      - "randn(2, 3, 5), quantized(8, 5, 64), 8, randn(2, 3, 64)"
      - "randn(131, 259) / 8, quantized(14, 259, 256), 14, randn(131, 256)"

# The planner's own two ops, for products that share their work.

- op: "integer_rows(x: Tensor) -> Tensor"
  doc: "The rows as products in 16-bit integers read them."
  shape: integer_rows_shape(x)
  out_dtype: DType::Int32
  accepts: {x: has_even_rows(x)}
  split: "*rows _ -> *rows _"
  grad: none
  test:
    dtypes: [float32]
    args: ["randn(3, 5, 7)", "randn(300, 37).T", "randn(131, 1093)"]

- op: "fused_linear(x: Tensor, weight: Tensor, bias: Tensor?, addend: Tensor?, thin_x: Tensor?, thin_weight: Tensor?, packed_x: Tensor?, type: int, transposed: bool) -> Tensor"
  doc: "linear(x, weight, bias, addend) + linear(thin_x, thin_weight) in one pass. `packed_x` is integer_rows(x). Unless `type` is 0, the weight is in GGUF blocks, of its transpose if `transposed`."
  shape: fused_linear_shape(x, weight, bias, addend, thin_x, thin_weight, packed_x, type, transposed)
  contiguous: [packed_x]
  accepts: {x: has_even_rows(x), weight: weight.dtype != DType::UInt8 || weight.is_contiguous(), addend: has_even_rows(addend), thin_x: has_even_rows(thin_x)}
  reuse: {out: [addend]}
  scratch: true
  flops: "2 * out.numel() * (x.size(-1) + (thin_x ? thin_x.size(-1) : 0))"
  split: "*rows _, _ _, _, *rows _, *rows _, _ _, *rows _ -> *rows _"
  grad: none
  test:
    - torch: "F.linear(x, weight, bias) + F.linear(thin_x, thin_weight) + (0 if addend is None else addend)"
      dtypes: [float32]
      tolerance: 8
      args:
        - "randn(2, 5), randn(19, 5), randn(19), None, randn(2, 3), randn(19, 3), None, 0, False"
        - "randn(3, 7, 5), randn(5, 19).T, None, randn(3, 7, 19), randn(3, 7, 3), randn(3, 19).T, None, 0, False"
        - "randn(131, 600) / 8, randn(259, 600), randn(259), randn(131, 259), randn(131, 16), randn(259, 16), None, 0, False"
    - torch: "x @ dequantized(weight, type).to(x.dtype) + F.linear(thin_x, thin_weight)"
      dtypes: [float32]
      tolerance: 8
      args: ["randn(23, 5), quantized(2, 5, 96), None, None, randn(23, 3), randn(96, 3), None, 2, True"]

- op: "column_sum(x: Tensor) -> Tensor"
  doc: "The sum over all dimensions but the last, kept in float32 for the 16-bit floats."
  dtypes: same_float
  infer: require(x.ndim() >= 1, "x has no dimensions")
  shape: Dims{x.size(-1)}
  out_dtype: accumulator(dtype)
  accepts: {x: has_packed_rows(x)}
  scratch: true
  split: "*rows n -> n"
  grad:
    x: expand(grad, x.shape)
  test:
    torch: "x.reshape(-1, x.shape[-1]).sum(0, dtype=torch.promote_types(x.dtype, torch.float32))"
    dtypes: [float, half]
    tolerance: 4
    args: ["randn(7)", "randn(3, 5, 19)", "randn(5, 1)", "randn(0, 3)", "randn(67, 2051)"]
