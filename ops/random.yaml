# Random ops. Element i, in row-major order, depends on the draw and on i alone; so none of these
# is `elementwise`, which would let it take any strides. Their distributions are tested in
# tests/ops/test_random_ops.py.

- op: "uniform(like: Tensor, low: float, high: float, random: Random) -> Tensor"
  doc: Uniform on [low, high).
  dtypes: same_float
  infer: require_real_range(low, high, dtype);
  shape: like.shape
  unread: [like]
  inplace: like
  split: "*all -> *all"
  grad: {like: "zeros(like.shape, like.dtype)"}
  test: {dtypes: [float, half], args: ["randn(7, 11), -1.0, 2.0", "randn(131, 1021), 0.0, 1.0"]}

- op: "normal(like: Tensor, mean: float, deviation: float, random: Random) -> Tensor"
  dtypes: same_float
  infer: require(deviation >= 0, "the standard deviation must not be negative, got {}", deviation);
  shape: like.shape
  unread: [like]
  inplace: like
  split: "*all -> *all"
  grad: {like: "zeros(like.shape, like.dtype)"}
  test: {dtypes: [float, half], args: ["randn(7, 11), -1.0, 2.0", "randn(131, 1021), 0.0, 1.0"]}

- op: "bernoulli(like: Tensor, p: float, random: Random) -> Tensor"
  doc: 1 with probability p, else 0.
  infer: require(p >= 0 && p <= 1, "the probability must be between 0 and 1, got {}", p);
  shape: like.shape
  unread: [like]
  inplace: like
  split: "*all -> *all"
  grad: {like: "zeros(like.shape, like.dtype)"}
  test: {dtypes: [float, half, int, bool], args: ["randn(7, 11), 0.3", "randn(131, 1021), 0.5"]}

- op: "randint(like: Tensor, low: Scalar, high: Scalar, random: Random) -> Tensor"
  doc: Whole numbers, uniform on [low, high).
  infer: require_integer_range(low.as<int64_t>(), high.as<int64_t>(), dtype);
  shape: like.shape
  unread: [like]
  inplace: like
  split: "*all -> *all"
  grad: {like: "zeros(like.shape, like.dtype)"}
  test: {dtypes: [float, half, int], args: ["randn(7, 11), 3, 9", "randn(131, 1021), 0, 100"]}

- op: "dropout(x: Tensor, p: float, random: Random) -> Tensor"
  doc: Zeroes each element with probability p, and scales the rest. Backward draws the mask again.
  dtypes: same_float
  infer: require_value(p >= 0 && p <= 1, "the probability must be between 0 and 1, got {}", p);
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  inplace: x
  split: "*all -> *all"
  grad: {x: "dropout(grad, p, random)"}
  test: {dtypes: [float, half], args: ["randn(7, 11), 0.3", "randn(131, 1021), 0.1"]}
