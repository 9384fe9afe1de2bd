# Functions of one number.

- op: "neg(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "-grad"}
  test: {torch: "torch.neg(x)", dtypes: [float, half, int]}

- op: "abs(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "sign(x) * grad"}
  test: {torch: "torch.abs(x)", dtypes: [float, half, int]}

- op: "sign(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  reuse: {out: [x]}
  inplace: x
  grad: {x: "zeros(x.shape, x.dtype)"}
  test: {torch: "torch.sign(x)", dtypes: [float, half, int, bool]}

- op: "floor(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "zeros(x.shape, x.dtype)"}
  test: {torch: "torch.floor(x)", dtypes: [float, half, int]}

- op: "ceil(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "zeros(x.shape, x.dtype)"}
  test: {torch: "torch.ceil(x)", dtypes: [float, half, int]}

- op: "round(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "zeros(x.shape, x.dtype)"}
  test: {torch: "torch.round(x)", dtypes: [float, half, int]}

- op: "trunc(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: same
  infer: |
    require(dtype != DType::Bool, "bool tensors are not supported; convert them to integers");
  reuse: {out: [x]}
  inplace: x
  grad: {x: "zeros(x.shape, x.dtype)"}
  test: {torch: "torch.trunc(x)", dtypes: [float, half, int]}

- op: "reciprocal(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "-grad * (out * out)"}
  test: {torch: "torch.reciprocal(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "sqrt(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (2 * out)"}
  test: {torch: "torch.sqrt(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "rsqrt(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "-0.5 * grad * pow(out, 3)"}
  test: {torch: "torch.rsqrt(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "exp(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * out"}
  test: {torch: "torch.exp(x)", dtypes: [float, half]}

- op: "exp2(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * out * std::numbers::ln2"}
  test: {torch: "torch.exp2(x)", dtypes: [float, half]}

- op: "expm1(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * (out + 1)"}
  test: {torch: "torch.expm1(x)", dtypes: [float, half]}

- op: "log(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / x"}
  test: {torch: "torch.log(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "log2(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (x * std::numbers::ln2)"}
  test: {torch: "torch.log2(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "log10(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (x * std::numbers::ln10)"}
  test: {torch: "torch.log10(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "log1p(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / (x + 1)"}
  test: {torch: "torch.log1p(x)", dtypes: [float, half], domain: [-0.8, 4]}

- op: "erf(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "erf_slope(x) * grad"}
  test: {torch: "torch.erf(x)", dtypes: [float, half]}

- op: "erfc(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "-erf_slope(x) * grad"}
  test: {torch: "torch.erfc(x)", dtypes: [float, half]}

- op: "erfinv(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad / erf_slope(out)"}
  test: {torch: "torch.erfinv(x)", dtypes: [float, half], domain: [-0.9, 0.9]}

- op: "lgamma(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * digamma(x)"}
  test: {torch: "torch.lgamma(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "digamma(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  grad: {x: "grad * trigamma(x)"}
  test: {torch: "torch.digamma(x)", dtypes: [float, half], domain: [0.2, 4]}

- op: "trigamma(x: Tensor) -> Tensor"
  elementwise: true
  dtypes: promote_float
  reuse: {out: [x]}
  inplace: x
  test:
    - {torch: "torch.polygamma(1, x)", dtypes: [float32, half], domain: [0.2, 4]}
    - {torch: "torch.special.zeta(2, x)", dtypes: [float64], domain: [0.2, 4], edges: false}
