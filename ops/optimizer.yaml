# Optimizer updates, each in one pass. `step` is a zero-dimensional count that includes this update.
# `grad_scale`, also zero-dimensional, multiplies the gradient first: clipping folds into it.

- op: "sgd_update(param: Tensor, grad: Tensor, grad_scale: Tensor?, lr: float, weight_decay: float, maximize: bool) -> Tensor"
  doc: "A step of gradient descent."
  elementwise: true
  dtypes: same_float({param})
  infer: check_update(param, {grad}, {grad_scale})
  reuse: {out: [param]}
  inplace: param
  grad: none
  test:
    torch: "param - lr * (grad * (1 if grad_scale is None else grad_scale) * (-1 if maximize else 1) + weight_decay * param)"
    dtypes: [float, half]
    args:
      - "randn(), randn(), None, 0.1, 0.0, False"
      - "randn(5, 7), randn(7, 5).T, randn(), 0.1, 0.2, True"
      - "randn(131, 1021), randn(131, 1021), None, 0.1, 0.01, False"

- op: "momentum_update(param: Tensor, grad: Tensor, velocity: Tensor, step: Tensor?, grad_scale: Tensor?, lr: float, momentum: float, dampening: float, weight_decay: float, nesterov: bool, maximize: bool) -> (out, new_velocity)"
  doc: "A step of SGD with momentum. Dampening spares step 1, so it needs `step`."
  elementwise: true
  dtypes: same_float({param})
  infer: check_update(param, {grad, velocity}, {step, grad_scale})
  out_dtype: {out: dtype, new_velocity: velocity.dtype}
  reuse: {out: [param], new_velocity: [velocity]}
  inplace: [param, velocity]
  grad: none
  test:
    torch: "(lambda g: (lambda v: (param - lr * (g + momentum * v if nesterov else v), v))(momentum * velocity + (1 if step == 1 else 1 - dampening) * g))(grad * (-1 if maximize else 1) + weight_decay * param)"
    dtypes: [float, half]
    args:
      - "randn(5, 7), randn(5, 7), randn(5, 7), torch.tensor(1.0), None, 0.1, 0.9, 0.5, 0.1, False, True"
      - "randn(37), randn(37), randn(37), torch.tensor(2.0), None, 0.1, 0.9, 0.5, 0.0, False, False"
      - "randn(131, 1021), randn(131, 1021), randn(131, 1021), None, None, 0.1, 0.9, 0.0, 0.1, True, False"

- op: "adam_update(param: Tensor, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, step: Tensor, grad_scale: Tensor?, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, decoupled: bool, maximize: bool) -> (out, new_avg, new_avg_sq)"
  doc: "A step of Adam, or of AdamW if the decay is decoupled."
  elementwise: true
  dtypes: same_float({param})
  infer: check_update(param, {grad, exp_avg, exp_avg_sq}, {step, grad_scale})
  out_dtype: {out: dtype, new_avg: exp_avg.dtype, new_avg_sq: exp_avg_sq.dtype}
  reuse: {out: [param], new_avg: [exp_avg], new_avg_sq: [exp_avg_sq]}
  inplace: [param, exp_avg, exp_avg_sq]
  flops: 12 * param.numel()
  grad: none
  test:
    dtypes: [float, half]
    args:
      - "randn(7, 5).T, randn(5, 7), randn(5, 7), uniform(0, 1, 5, 7), torch.tensor(1.0), randn(), 0.1, 0.9, 0.99, 1e-8, 0.1, False, True"
      - "randn(131, 1021), randn(131, 1021), randn(131, 1021), uniform(0, 1, 131, 1021), torch.tensor(3.0), None, 0.1, 0.9, 0.999, 1e-8, 0.1, True, False"

- op: "amsgrad_update(param: Tensor, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, max_avg_sq: Tensor, step: Tensor, grad_scale: Tensor?, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, decoupled: bool, maximize: bool) -> (out, new_avg, new_avg_sq, new_max)"
  doc: "A step of Adam that divides by the largest second moment so far."
  elementwise: true
  dtypes: same_float({param})
  infer: check_update(param, {grad, exp_avg, exp_avg_sq, max_avg_sq}, {step, grad_scale})
  out_dtype: {out: dtype, new_avg: exp_avg.dtype, new_avg_sq: exp_avg_sq.dtype, new_max: max_avg_sq.dtype}
  reuse: {out: [param], new_avg: [exp_avg], new_avg_sq: [exp_avg_sq], new_max: [max_avg_sq]}
  inplace: [param, exp_avg, exp_avg_sq, max_avg_sq]
  flops: 13 * param.numel()
  grad: none
  test:
    dtypes: [float, half]
    args:
      - "randn(131, 1021), randn(131, 1021), randn(131, 1021), uniform(0, 1, 131, 1021), uniform(0, 1, 131, 1021), torch.tensor(3.0), None, 0.1, 0.9, 0.999, 1e-8, 0.1, True, False"

- op: "adam8bit_update(param: Tensor, grad: Tensor, avg_codes: Tensor, avg_scales: Tensor, sq_codes: Tensor, sq_scales: Tensor, step: Tensor, grad_scale: Tensor?, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, maximize: bool) -> (out, new_avg_codes, new_avg_scales, new_sq_codes, new_sq_scales)"
  doc: "A step of AdamW whose moments are a byte an element and a float32 scale for each 256. Zeros are the first state."
  dtypes: same_float({param})
  infer: check_update(param, {grad}, {step, grad_scale}); check_quantized(param, avg_codes, avg_scales); check_quantized(param, sq_codes, sq_scales)
  shape:
    out: param.shape
    new_avg_codes: param.shape
    new_avg_scales: avg_scales.shape
    new_sq_codes: param.shape
    new_sq_scales: sq_scales.shape
  out_dtype:
    out: dtype
    new_avg_codes: DType::UInt8
    new_avg_scales: DType::Float32
    new_sq_codes: DType::UInt8
    new_sq_scales: DType::Float32
  contiguous: [param, grad, avg_codes, avg_scales, sq_codes, sq_scales]
  reuse:
    out: [param]
    new_avg_codes: [avg_codes]
    new_avg_scales: [avg_scales]
    new_sq_codes: [sq_codes]
    new_sq_scales: [sq_scales]
  inplace: [param, avg_codes, avg_scales, sq_codes, sq_scales]
  flops: 24 * param.numel()
  split: "r *_, r *_, r *_, r/256, r *_, r/256, *_, *_ -> r *_, r *_, r/256, r *_, r/256"
  grad: none
  test:
    dtypes: [float32, half]
    args:
      - "randn(131, 1021), randn(131, 1021), ints(0, 256, 131, 1021).byte(), uniform(0, 1, 523).float(), ints(1, 256, 131, 1021).byte(), uniform(1, 2, 523).float(), torch.tensor(3.0), None, 0.1, 0.9, 0.999, 1e-8, 0.1, False"
