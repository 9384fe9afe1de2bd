# Convolutions of [batch, channels, ...] in 1 to 3 spatial dimensions. The three ops are each
# other's gradients. As in PyTorch, a result is channels-last if the input is and has 4
# dimensions, else contiguous.

- op: "convolution(x: Tensor, weight: Tensor, bias: Tensor?, stride: list[int], padding: list[int], dilation: list[int], groups: int) -> Tensor"
  doc: "Cross-correlates x with a weight of [outputs, channels / groups, ...]."
  dtypes: wide_float({x, weight, bias})
  infer: require_per_channel("bias", bias, weight.size(0))
  shape: convolved(x.shape, weight.shape, {stride, padding, dilation, groups})
  strides: convolved_strides(out_shape, x)
  contiguous: [weight, bias]
  accepts: {x: is_image(x)}
  scratch: true
  flops: 2 * out.numel() * weight.shape.from(1).product()
  split:
    - {axes: "b *_, n *_, n -> b n *_", when: groups == 1}
    - "b *_, *_, _ -> b *_"
  grad:
    bias: channel_sums(grad)
    weight: conv_weight_gradient(x, grad, weight.shape.from(2), stride, padding, dilation, groups)
    x: conv_transpose(grad, weight, x.shape.from(2), stride, padding, dilation, groups)
  test:
    torch: "torch.convolution(x, weight, bias, stride, padding, dilation, False, [0] * len(stride), groups)"
    tolerance: 4
    args:
      - "randn(2, 3, 9), randn(5, 3, 3), randn(5), [2], [1], [1], 1"
      - "randn(2, 4, 5, 7), randn(6, 2, 3, 2), None, [1, 2], [2, 0], [2, 1], 2"
      - "randn(2, 5, 4, 3).permute(0, 3, 1, 2), randn(3, 1, 3, 3), randn(3), [1, 1], [1, 1], [1, 1], 3"
      - "randn(1, 2, 3, 5, 4), randn(3, 2, 2, 3, 1), randn(3), [1, 2, 1], [1, 0, 1], [1, 1, 2], 1"
      - "randn(6, 37, 19, 23), randn(41, 37, 1, 1) / 6, randn(41), [1, 1], [0, 0], [1, 1], 1"
      - "randn(0, 3, 5), randn(2, 3, 3), randn(2), [1], [0], [1], 1"
      - "randn(3, 32, 21, 18), randn(64, 32, 3, 3) / 17, randn(64), [1, 1], [1, 1], [1, 1], 1"

- op: "conv_transpose(x: Tensor, weight: Tensor, size: list[int], stride: list[int], padding: list[int], dilation: list[int], groups: int) -> Tensor"
  doc: "The transpose of the convolution that takes an image of `size` to x's shape."
  dtypes: wide_float({x, weight})
  shape: unconvolved(x.shape, weight.shape, size, {stride, padding, dilation, groups})
  strides: convolved_strides(out_shape, x)
  contiguous: [weight]
  accepts: {x: is_image(x)}
  scratch: true
  flops: 2 * x.numel() * weight.shape.from(1).product()
  split:
    - {axes: "b n *_, n *_ -> b *_", when: groups == 1}
    - "b *_, *_ -> b *_"
  grad:
    weight: conv_weight_gradient(grad, x, weight.shape.from(2), stride, padding, dilation, groups)
    x: convolution(grad, weight, Tensor(), stride, padding, dilation, groups)
  test:
    torch: "aten.convolution_backward(x, x.new_zeros(len(x), weight.shape[1] * groups, *size), weight, None, stride, padding, dilation, False, [0] * len(stride), groups, [True, False, False])[0]"
    tolerance: 4
    args:
      - "randn(2, 5, 5), randn(5, 3, 3), [10], [2], [1], [1], 1"
      - "randn(2, 6, 5, 3), randn(6, 2, 3, 2), [5, 7], [1, 2], [2, 0], [2, 1], 2"
      - "randn(1, 3, 4, 2, 6), randn(3, 2, 2, 3, 1), [3, 5, 4], [1, 2, 1], [1, 0, 1], [1, 1, 2], 1"
      - "randn(3, 19, 16, 64).permute(0, 3, 1, 2), randn(64, 32, 3, 3) / 24, [21, 18], [1, 1], [0, 0], [1, 1], 1"

- op: "conv_weight_gradient(x: Tensor, y: Tensor, kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], groups: int) -> Tensor"
  doc: "The gradient of a convolution's weight, from its input x and its result's gradient y."
  dtypes: wide_float({x, y})
  shape: weight_between(x.shape, y.shape, kernel, {stride, padding, dilation, groups})
  accepts: {x: is_image(x), y: is_image(y)}
  scratch: true
  flops: 2 * y.numel() * out.shape.from(1).product()
  split:
    - {axes: "b *_, b n *_ -> n *_", when: groups == 1}
    - "b *_, b *_ -> *_"
  grad:
    y: convolution(x, grad, Tensor(), stride, padding, dilation, groups)
    x: conv_transpose(y, grad, x.shape.from(2), stride, padding, dilation, groups)
  test:
    torch: "aten.convolution_backward(y, x, x.new_zeros(y.shape[1], x.shape[1] // groups, *kernel), None, stride, padding, dilation, False, [0] * len(stride), groups, [False, True, False])[1]"
    tolerance: 4
    args:
      - "randn(2, 3, 10), randn(2, 5, 5), [3], [2], [1], [1], 1"
      - "randn(2, 4, 5, 7), randn(2, 6, 5, 3), [3, 2], [1, 2], [2, 0], [2, 1], 2"
      - "randn(6, 37, 19, 23), randn(6, 41, 19, 23) / 51, [1, 1], [1, 1], [0, 0], [1, 1], 1"
      - "randn(3, 32, 21, 18), randn(3, 64, 21, 18) / 33, [3, 3], [1, 1], [1, 1], [1, 1], 1"
