"""Sampling images at given places."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import wherry
from wherry._tensor import Tensor


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The places, from -1 to 1, to which each matrix of `theta` takes the pixels of `size`."""
    axes = len(size) - 2
    if axes not in (2, 3) or theta.shape != (size[0], axes, axes + 1):
        raise ValueError(f"affine_grid: theta {list(theta.shape)} does not suit size {list(size)}")
    lines = []
    for count in size[2:]:
        end = float(count > 1) if align_corners else 1 - 1 / count
        lines.append(wherry.linspace(-end, end, count, dtype=theta.dtype))
    coordinates = wherry.meshgrid(*lines, indexing="ij")[::-1]
    points = wherry.stack([*coordinates, wherry.ones_like(coordinates[0])], -1)
    return (points.view(-1, axes + 1) @ theta.mT).view(size[0], *size[2:], axes)


def _pixel(place: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    offset = (place + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        offset = span - (offset.remainder(2 * span) - span).abs()
    return offset + low if padding_mode == "zeros" else (offset + low).clamp(0, size - 1)


def _neighbours(pixel: Tensor, size: int, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The index and the share of each pixel that is read along one axis."""
    first = (pixel.round() if mode == "nearest" else pixel.floor()).detach()
    taps = [(first, wherry.ones_like(first))]
    if mode == "bilinear":
        taps = [(first, first + 1 - pixel), (first + 1, pixel - first)]
    return [
        (at.nan_to_num().clamp(0, size - 1).long(), share * ((at >= 0) & (at < size)))
        for at, share in taps
    ]


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """`input` at the places in `grid`, whose last dimension is (x, y) or (x, y, z)."""
    if mode not in ("bilinear", "nearest"):
        error = NotImplementedError if mode == "bicubic" else ValueError
        raise error(f"grid_sample: mode must be bilinear or nearest, not {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample: there is no padding_mode {padding_mode!r}")
    sizes = input.shape[2:]
    wanted = (input.ndim, len(input), len(sizes))
    if len(sizes) not in (2, 3) or (grid.ndim, len(grid), grid.shape[-1]) != wanted:
        raise RuntimeError(
            f"grid_sample: the grid {list(grid.shape)} does not suit the input {list(input.shape)}"
        )
    places = grid.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]
    axes = [
        _neighbours(_pixel(place, size, padding_mode, bool(align_corners)), size, mode)
        for place, size in zip(places, sizes)
    ]
    pixels, result = input.flatten(2), input.new_zeros(())
    for (index, share), *others in itertools.product(*axes):
        for (at, part), size in zip(others, sizes[1:]):
            index, share = index * size + at, share * part
        result = result + pixels.gather(2, index.expand(-1, input.shape[1], -1)) * share
    return result.view(*input.shape[:2], *grid.shape[1:-1])
