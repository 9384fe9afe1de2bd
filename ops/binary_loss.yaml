# The loss of probabilities. Logarithms stop at -100, so that 0 and 1 give finite losses.

- op: "binary_cross_entropy(p: Tensor, target: Tensor) -> Tensor"
  doc: "-target log(p) - (1 - target) log(1 - p), for each element. Both must lie in [0, 1]."
  dtypes: same_float
  infer: require(dtype >= DType::Float32 && p.shape == target.shape, "cannot take {} and {}", p, target)
  shape: p.shape
  contiguous: [p, target]
  can_fail: true
  flops: 20 * p.numel()
  split: "*all, *all -> *all"
  grad:
    target: grad * (clamp_min(log1p(-p), -100.0) - clamp_min(log(p), -100.0))
    p: grad * (p - target) / clamp_min((1.0 - p) * p, 1e-12)
  test:
    torch: "F.binary_cross_entropy(p, target, reduction='none')"
    args:
      - "uniform(0.1, 0.9, 7, 5).T, uniform(0.1, 0.9, 5, 7)"
      - "uniform(0.01, 0.99, 131, 1021), uniform(0, 1, 131, 1021)"
