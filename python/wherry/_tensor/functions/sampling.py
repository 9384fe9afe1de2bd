"""Random tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Unpack

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.functions._common import (
    Dims,
    Operand,
    Options,
    cast,
    finish,
    integers,
    require_castable,
)
from wherry._tensor.tensor import Tensor


def _draw(generator: _C.Generator | None) -> _C.Random:
    return (generator or _C.default_generator).draw()


def _blank(shape: Sequence[int], dtype: _C.dtype | None) -> Tensor:
    return _C.zeros(shape, dtype or _types.defaults.dtype)


def rand(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    like = _blank(integers(sizes, size), dtype)
    return finish(_ops.uniform(like, 0.0, 1.0, _draw(generator)), options)


def randn(
    *sizes: Dims,
    size: Sequence[int] | None = None,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    like = _blank(integers(sizes, size), dtype)
    return finish(_ops.normal(like, 0.0, 1.0, _draw(generator)), options)


def randint(
    low: Any = None,
    high: Any = None,
    size: Any = None,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    like = _C.zeros(size, dtype or _C.int64)
    bounds = operator.index(low or 0), operator.index(high)
    return finish(_ops.randint(like, *bounds, _draw(generator)), options)


def rand_like(
    input: Tensor,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return rand(input.shape, generator=generator, dtype=dtype or input.dtype, **options)


def randn_like(
    input: Tensor,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return randn(input.shape, generator=generator, dtype=dtype or input.dtype, **options)


def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    dtype = dtype or input.dtype
    return randint(low, high, input.shape, generator=generator, dtype=dtype, **options)


def randperm(
    n: int,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    keys = randint(1 << 62, (n,), generator=generator)
    return finish(cast(_ops.sort(keys, 0)[1], dtype), options)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: _C.Generator | None = None,
    dtype: _C.dtype | None = None,
    **options: Unpack[Options],
) -> Tensor:
    if not isinstance(mean, _C.TensorBase) and not isinstance(std, _C.TensorBase):
        if size is None:
            raise TypeError("normal: size is needed when the mean and std are both numbers")
        return finish(_ops.normal(_blank(size, dtype), mean, std, _draw(generator)), options)
    if size is not None:
        raise TypeError("normal: size is not accepted with a tensor's mean or std")
    like = _ops.add(mean, std)
    noise = randn_like(like, generator=generator, dtype=dtype)
    return finish(_ops.addcmul(mean, noise, std).detach(), options)


def bernoulli(
    input: Tensor, p: float | None = None, *, generator: _C.Generator | None = None
) -> Tensor:
    return bernoulli_(
        _C.zeros(input.shape, input.dtype), input if p is None else p, generator=generator
    )


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: _C.Generator | None = None,
) -> Tensor:
    if input.ndim not in (1, 2) or not input.dtype.is_floating_point:
        raise RuntimeError("multinomial: the weights must be a floating-point vector or matrix")
    if num_samples <= 0 or (not replacement and num_samples > input.shape[-1]):
        raise RuntimeError(f"multinomial: cannot draw {num_samples} of {input.shape[-1]} classes")
    weights = cast(input.detach(), _C.float64)
    # Reading the weights would cost a recorded step all the work that leads to them.
    if not _C.is_recording():
        totals = weights.sum(-1)
        if not ((weights >= 0).all() & (totals > 0).all() & totals.isfinite().all()):
            raise RuntimeError("multinomial: weights must be finite, not negative and not all zero")
    if not replacement:
        # The first arrivals in a race of exponential clocks are a sample without replacement.
        clocks = exponential_(_C.zeros(input.shape, _C.float64), generator=generator)
        return _ops.topk(weights / clocks, -1, num_samples)[1]
    edges = weights.cumsum(-1)
    points = rand(*input.shape[:-1], num_samples, generator=generator, dtype=_C.float64)
    return _ops.searchsorted(edges, points * edges[..., -1:], True).clamp(max=input.shape[-1] - 1)


def poisson(rates: Tensor, generator: _C.Generator | None = None) -> Tensor:
    """Counts up to a uniform quantile, from where the mass starts. It reads the largest rate."""
    rate = rates.detach().double()
    if not ((rate >= 0) & rate.isfinite()).all():
        raise RuntimeError("poisson: every rate must be finite and not negative")
    reach = 8 * math.isqrt(int(rate.max()) if rate.numel() else 0) + 16
    result = count = (rate.floor() - reach).clamp(min=0)
    mass = (count.xlogy(rate) - rate - (count + 1).lgamma()).exp()
    remaining = rand_like(rate, generator=generator)
    for _ in range(2 * reach):
        remaining, count = remaining - mass, count + 1
        result, mass = result + (remaining > 0), mass * rate / count
    return cast(result, rates.dtype)


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    return _ops.dropout(input, p, _draw(None)) if train and p else input


def uniform_(
    self: Tensor, a: float = 0.0, to: float = 1.0, *, generator: _C.Generator | None = None
) -> Tensor:
    return _ops.uniform_(self, a, to, _draw(generator))


def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: _C.Generator | None = None
) -> Tensor:
    return _ops.normal_(self, mean, std, _draw(generator))


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: _C.Generator | None = None) -> Tensor:
    if not isinstance(p, _C.TensorBase):
        return _ops.bernoulli_(self, p, _draw(generator))
    if not _C.is_recording() and not ((p >= 0) & (p <= 1)).all():
        raise RuntimeError("bernoulli: every probability must be between 0 and 1")
    dtype = _C.promote_types(p.dtype, _C.float32)
    return _ops.copy_(self, rand(self.shape, generator=generator, dtype=dtype) < p)


def random_(
    self: Tensor,
    low: int | None = None,
    to: int | None = None,
    *,
    generator: _C.Generator | None = None,
) -> Tensor:
    if to is None:
        low, to = 0, low
    if to is None:
        if self.dtype.is_floating_point:
            to = int(2 / _types.finfo(self.dtype).eps) + 1
        else:
            to = 2 if self.dtype is _C.bool else min(_types.iinfo(self.dtype).max + 1, 2**63 - 1)
    return _ops.randint_(self, low or 0, to, _draw(generator))


def exponential_(
    self: Tensor, lambd: float = 1.0, *, generator: _C.Generator | None = None
) -> Tensor:
    if not lambd > 0:
        raise RuntimeError(f"exponential_: the rate must be positive, got {lambd}")
    dtype = _C.promote_types(self.dtype, _C.float32)
    require_castable("exponential_", dtype, self.dtype)
    times = rand(self.shape, generator=generator, dtype=dtype).neg().log1p() / -lambd
    return _ops.copy_(self, times.clamp(min=_types.finfo(self.dtype).tiny))


def log_normal_(
    self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: _C.Generator | None = None
) -> Tensor:
    return normal_(self, mean, std, generator=generator).exp_()


def cauchy_(
    self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: _C.Generator | None = None
) -> Tensor:
    angles = uniform_(self, -math.pi / 2, math.pi / 2, generator=generator)
    return angles.tan_().mul_(sigma).add_(median)


def geometric_(self: Tensor, p: float, *, generator: _C.Generator | None = None) -> Tensor:
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must lie between 0 and 1, got {p}")
    times = exponential_(_C.zeros(self.shape, _C.float64), -math.log1p(-p), generator=generator)
    return _ops.copy_(self, times.ceil())
