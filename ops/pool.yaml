# Pooling and resizing. `size` is the result's. Without a kernel, windows adapt to give that size.
# Averages and interpolation are linear and separable, so their ops take one dimension at a time
# and save nothing; with `transposed`, each is its own gradient.

- op: "max_pool(x: Tensor, size: list[int], kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], indexed: bool) -> (out, places)"
  doc: "Each window's maximum, and its index in its plane; or, to save memory if not `indexed`, its place in its window as uint8."
  dtypes: wide_float({x})
  infer: require_windows(x.shape, size, {kernel, stride, padding, dilation})
  shape: resized(x.shape, size)
  out_dtype: {out: dtype, places: "place_type(kernel, indexed)"}
  contiguous: [x]
  flops: out.numel() * std::max<int64_t>(kernel.product(), 1) + x.numel()
  split: "*planes *size -> *planes *size, *planes *size"
  grad:
    x: max_pool_backward(grad, places, x.shape.from(x.ndim() - size.size()), kernel, stride, padding, dilation)
  test:
    - torch: "(F.max_pool1d, F.max_pool2d, F.max_pool3d)[len(size) - 1](x, kernel, stride, padding, dilation)"
      args:
        - "randn(3, 11), [3], [3], [3], [0], [2], False"
        - "randn(2, 3, 7, 9), [4, 5], [3, 3], [2, 2], [1, 1], [1, 1], False"
        - "randn(2, 4, 5, 7), [2, 6, 3], [2, 2, 3], [2, 1, 2], [0, 1, 0], [1, 1, 1], False"
        - "randn(3, 5, 17, 601), [9, 301], [3, 3], [2, 2], [1, 1], [1, 1], False"
    - torch: "F.adaptive_max_pool2d(x, size, True)"
      args: ["randn(2, 3, 7, 9), [3, 4], [], [], [], [], True"]

- op: "max_pool_backward(dy: Tensor, places: Tensor, size: list[int], kernel: list[int], stride: list[int], padding: list[int], dilation: list[int]) -> Tensor"
  doc: "Adds each gradient at the place of its maximum, in planes of `size`."
  dtypes: wide_float({dy})
  infer: require_places(dy, places, size, {kernel, stride, padding, dilation})
  shape: resized(dy.shape, size)
  contiguous: [dy, places]
  split: "*planes *size, *planes *size -> *planes *size"
  grad:
    dy: at_places(grad, places, size, kernel, stride, padding, dilation)
  test:
    torch: "dy.new_zeros(*dy.shape[:-1], size[0]).scatter_add(-1, places.long() + (torch.arange(dy.shape[-1]) * stride[0] if kernel else 0), dy)"
    args:
      - "randn(3, 5), ints(0, 11, 3, 5), [11], [], [], [], []"
      - "randn(131, 509), ints(0, 3, 131, 509).byte(), [1019], [3], [2], [0], [1]"

- op: "avg_pool(x: Tensor, dim: Dim, size: int, kernel: int, stride: int, padding: int, divisor: int, transposed: bool = false) -> Tensor"
  doc: "Sums of windows along `dim`, divided by their inputs (divisor 0), their inputs and padding (1), or one (2)."
  dtypes: wide_float({x})
  infer: require_average(x, dim, size, kernel, stride, padding, divisor)
  shape: x.shape.with(dim, size)
  contiguous: [x]
  scratch: true
  flops: 2 * (x.numel() + out.numel())
  split: all_but(dim)
  grad:
    x: avg_pool(grad, dim, x.size(dim), kernel, stride, padding, divisor, !transposed)
  test:
    torch: "(F.avg_pool1d(x.movedim(dim, -1), kernel, stride, padding, True, divisor == 1) if kernel else F.adaptive_avg_pool1d(x.movedim(dim, -1), size)).movedim(-1, dim)"
    args:
      - "randn(3, 10), 1, 6, 3, 2, 1, 1"
      - "randn(2, 10, 3), 1, 6, 3, 2, 1, 0"
      - "randn(7, 2, 3), 0, 4, 0, 1, 0, 0"
      - "randn(5, 131, 201), 1, 66, 2, 2, 0, 1"

- op: "interpolate(x: Tensor, dim: Dim, size: int, filter: int, align_corners: bool, antialias: bool, factor: float, transposed: bool = false) -> Tensor"
  doc: "Resizes `dim` with the filter nearest (0), nearest-exact (1), linear (2) or cubic (3). `factor` is the scale that gave the size, or 0."
  dtypes: wide_float({x})
  infer: require_resizable(x, dim, size); require(filter >= 0 && filter <= 3, "no filter {}", filter)
  shape: x.shape.with(dim, size)
  contiguous: [x]
  scratch: true
  flops: 2 * (x.numel() + out.numel())
  split: all_but(dim)
  grad:
    x: interpolate(grad, dim, x.size(dim), filter, align_corners, antialias, factor, !transposed)
  test:
    torch: "F.interpolate(x, x.shape[2:dim] + (size,) + x.shape[dim + 1 :], mode=('nearest', 'nearest-exact', 'bilinear', 'bicubic')[filter], align_corners=align_corners if filter > 1 else None, antialias=antialias)"
    tolerance: 4
    args:
      - "randn(1, 2, 5, 3), 2, 8, 0, False, False, 0"
      - "randn(1, 2, 3, 7), 3, 4, 1, False, False, 0"
      - "randn(1, 2, 5, 3), 2, 9, 2, True, False, 0"
      - "randn(1, 2, 3, 5), 3, 8, 3, False, False, 0"
      - "randn(1, 2, 3, 11), 3, 4, 3, False, True, 0"
      - "randn(3, 7, 32, 101), 2, 64, 2, False, False, 0"
