# Comparisons, and logic on truth values and on bits.

- op: "eq(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.eq(a, b)", dtypes: [float, half, int, bool]}

- op: "ne(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.ne(a, b)", dtypes: [float, half, int, bool]}

- op: "lt(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.lt(a, b)", dtypes: [float, half, int, bool]}

- op: "le(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.le(a, b)", dtypes: [float, half, int, bool]}

- op: "gt(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.gt(a, b)", dtypes: [float, half, int, bool]}

- op: "ge(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.ge(a, b)", dtypes: [float, half, int, bool]}

- op: "logical_and(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.logical_and(a, b)", dtypes: [float, half, int, bool]}

- op: "logical_or(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.logical_or(a, b)", dtypes: [float, half, int, bool]}

- op: "logical_xor(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  out_dtype: DType::Bool
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.logical_xor(a, b)", dtypes: [float, half, int, bool]}

- op: "logical_not(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  out_dtype: DType::Bool
  reuse: {out: [x]}
  inplace: x
  grad: none
  test: {torch: "torch.logical_not(x)", dtypes: [float, half, int, bool]}

- op: "signbit(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  out_dtype: DType::Bool
  reuse: {out: [x]}
  grad: none
  test: {torch: "torch.signbit(x)", dtypes: [float, half, int, bool]}

- op: "isfinite(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  out_dtype: DType::Bool
  reuse: {out: [x]}
  grad: none
  test: {torch: "torch.isfinite(x)", dtypes: [float, half, int, bool]}

- op: "bitwise_and(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.bitwise_and(a, b)", dtypes: [int, bool]}

- op: "bitwise_or(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.bitwise_or(a, b)", dtypes: [int, bool]}

- op: "bitwise_xor(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.bitwise_xor(a, b)", dtypes: [int, bool]}

- op: "bitwise_not(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
  reuse: {out: [x]}
  inplace: x
  grad: none
  test: {torch: "~x", dtypes: [int, bool]}

- op: "bitwise_left_shift(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.bitwise_left_shift(a, b)", dtypes: [int], domain: {b: [0, 7]}}

- op: "bitwise_right_shift(a: Tensor, b: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote
  infer: |
    require(!is_floating(dtype), "needs integers or bool, got {}", dtype);
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [a, b]}
  inplace: a
  grad: none
  test: {torch: "torch.bitwise_right_shift(a, b)", dtypes: [int], domain: {b: [0, 7]}}
