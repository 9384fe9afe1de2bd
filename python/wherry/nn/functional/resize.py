"""Functions that change an image's size: padding, interpolation and regrouping of pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import wherry
from wherry import _C, _ops
from wherry._tensor import Tensor
from wherry.nn.functional._spatial import Sizes, is_batched, per_axis
from wherry.nn.functional.pool import adaptive_avg_pool

# Each mode's filter in `_ops.interpolate`, and the spatial dimensions that it is for.
_FILTERS = {
    "nearest": (0, None),
    "nearest-exact": (1, None),
    "linear": (2, 1),
    "bilinear": (2, 2),
    "trilinear": (2, 3),
    "bicubic": (3, 2),
}


def _margins(x: Tensor, dim: int, before: int, after: int, mode: str) -> tuple[Tensor, Tensor]:
    length = x.shape[dim]
    limit = {"reflect": length - 1, "circular": length}.get(mode, math.inf if length else 0)
    if max(before, after) > limit:
        raise RuntimeError(
            f"pad: mode {mode!r} cannot add {max(before, after)} to a dimension of size {length}"
        )
    if mode == "reflect":
        tail = x.narrow(dim, length - 1 - after, after)
        return x.narrow(dim, 1, before).flip(dim), tail.flip(dim)
    if mode == "circular":
        return x.narrow(dim, length - before, before), x.narrow(dim, 0, after)
    first, last = (
        x.narrow(dim, edge, 1).expand(*x.shape[:dim], count, *x.shape[dim + 1 :])
        for edge, count in ((0, before), (length - 1, after))
    )
    return first, last


def _cropped(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    start, stop = max(-before, 0), x.shape[dim] - max(-after, 0)
    if stop < start:
        raise RuntimeError(f"pad: cannot take ({before}, {after}) from a size of {x.shape[dim]}")
    return x if stop - start == x.shape[dim] else x.narrow(dim, start, stop - start)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` is what to add before and after the last dimension, then the one before, and so on."""
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(f"pad: {list(pad)} is not pairs for at most {input.ndim} dimensions")
    sides = [(input.ndim - 1 - i, pad[2 * i], pad[2 * i + 1]) for i in range(len(pad) // 2)]
    if mode == "constant":
        return wherry.constant_pad_nd(input, pad, value or 0)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: unrecognised mode {mode!r}")
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value")
    for dim, before, after in sides:
        if mode == "circular":
            input = _cropped(input, dim, before, after)
        first, last = _margins(input, dim, max(before, 0), max(after, 0), mode)
        input = _ops.cat([first, input, last], dim)
        if mode != "circular":
            input = _cropped(input, dim, before, after)
    return input.contiguous()


def _target(
    old: Sequence[int], size: Sizes | None, factor: float | Sequence[float] | None
) -> tuple[Sequence[int], Sequence[float]]:
    """The new size, and the scale factors, which are 0 if the size was given."""
    given = factor if size is None else size
    if given is None or (size is not None and factor is not None):
        raise ValueError("interpolate: exactly one of size and scale_factor must be given")
    if isinstance(given, Sequence) and len(given) != len(old):
        raise ValueError(f"interpolate: got {list(given)} for {len(old)} spatial dimensions")
    if size is not None:
        return per_axis(size, len(old), "size"), [0.0] * len(old)
    factors = given if isinstance(given, Sequence) else [given] * len(old)
    return [math.floor(length * scale) for length, scale in zip(old, factors)], factors


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial dimensions of [batch, channels, ...]."""
    axes = input.ndim - 2
    code, wanted = _FILTERS.get(mode, (-1, None))
    if not 1 <= axes <= 3 or wanted not in (None, axes) or (code < 0 and mode != "area"):
        raise NotImplementedError(f"interpolate: mode {mode!r} does not take {input.ndim}D input")
    if wanted is None and align_corners is not None:
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    if antialias and wanted != 2:
        raise ValueError("interpolate: antialias is only for the modes bilinear and bicubic")
    if recompute_scale_factor and size is not None:
        raise ValueError("interpolate: recompute_scale_factor does not apply to an explicit size")
    size, factors = _target(input.shape[2:], size, scale_factor)
    if mode == "area":
        return adaptive_avg_pool(axes, input, size)
    is_picture = input.dtype == _C.uint8
    if not (input.dtype.is_floating_point or is_picture):
        raise NotImplementedError(f"interpolate: {input.dtype} is not supported")
    result = input if input.dtype == _C.float64 else input.float()
    # The last dimension is the slowest to resize, so it goes when the image is smallest.
    growing = math.prod(size) > math.prod(input.shape[2:])
    for i in range(axes)[:: -1 if growing else 1]:
        exact = recompute_scale_factor or size[i] == input.shape[2 + i]
        factor = 0.0 if exact else factors[i]
        result = _ops.interpolate(
            result, 2 + i, size[i], code, bool(align_corners), antialias, factor
        )
    return (result.round_().clamp_(0, 255) if is_picture else result).to(input.dtype)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """[..., channels * r * r, height, width] becomes [..., channels, height * r, width * r]."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(f"pixel_shuffle: cannot upscale {list(input.shape)} by {r}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(math.prod(batch) * channels // (r * r), r, r, height, width)
    pixels = blocks.permute(0, 3, 1, 4, 2).clone(memory_format=wherry.contiguous_format)
    return pixels.view(*batch, channels // (r * r), height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: cannot downscale {list(input.shape)} by {r}")
    *batch, channels, height, width = input.shape
    pixels = input.reshape(math.prod(batch) * channels, height // r, r, width // r, r)
    blocks = pixels.permute(0, 2, 4, 1, 3).clone(memory_format=wherry.contiguous_format)
    return blocks.view(*batch, channels * r * r, height // r, width // r)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches of an image as columns: [batch, channels * kernel elements, patches]."""
    is_batched("unfold", input, 2)
    kernel, dilation = per_axis(kernel_size, 2, "kernel_size"), per_axis(dilation, 2, "dilation")
    rows, columns = per_axis(padding, 2, "padding")
    patches = pad(input, (columns, columns, rows, rows))
    for size, spacing, step in zip(kernel, dilation, per_axis(stride, 2, "stride")):
        patches = patches.unfold(-2, spacing * (size - 1) + 1, step)[..., ::spacing]
    return patches.movedim((-2, -1), (-4, -3)).flatten(-2).flatten(-4, -2).contiguous()


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Adds each of `unfold`'s columns into the place that it came from."""
    is_batched("fold", input, 1)
    height, width = per_axis(output_size, 2, "output_size")
    # Padding is given the number 0, and that element of the sum is dropped.
    numbers = wherry.arange(1, height * width + 1).view(1, height, width)
    places = unfold(numbers, kernel_size, dilation, padding, stride)
    if input.shape[-2] % places.shape[0] or input.shape[-1] != places.shape[1]:
        raise RuntimeError(
            f"fold: the input {list(input.shape)} is not {places.shape[1]} patches "
            f"of {places.shape[0]} elements a channel"
        )
    values = input.reshape(*input.shape[:-2], -1, places.numel())
    sums = values.new_zeros(*values.shape[:-1], height * width + 1)
    sums = sums.index_add(-1, places.flatten(), values)
    return sums[..., 1:].contiguous().unflatten(-1, (height, width))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: cannot cut {list(input.shape)} into {groups} groups")
    mixed = input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2)
    return mixed.clone(memory_format=wherry.contiguous_format).view(input.shape)


upsample = interpolate


def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    return interpolate(input, size, scale_factor, "nearest")


def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
