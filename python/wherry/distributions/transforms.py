"""Invertible functions, and the distributions of their results."""

from __future__ import annotations

import math
from collections.abc import Sequence

import wherry
from wherry._tensor import Tensor
from wherry.autograd import no_grad
from wherry.distributions import constraints
from wherry.distributions.distribution import Distribution, Shape, inside_unit_interval, sum_last
from wherry.distributions.normal import Normal
from wherry.nn.functional import softplus


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` the latest result is inverted exactly, even where the function saturates.
    """

    bijective = True
    domain = codomain = constraints.real

    def __init__(self, cache_size: int = 0) -> None:
        super().__init__()
        self._cache_size = cache_size
        self._latest: tuple[Tensor, Tensor] | None = None

    def __call__(self, x: Tensor) -> Tensor:
        y = self._call(x)
        if self._cache_size:
            self._latest = x, y
        return y

    def inv(self, y: Tensor) -> Tensor:
        return self._latest[0] if self._latest and self._latest[1] is y else self._inverse(y)

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call()")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse()")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian()")


class AffineTransform(Transform):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.real._replace(event_dim=event_dim)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last((wherry.zeros_like(x) + self.scale).abs().log(), self.domain.event_dim)


class ExpTransform(Transform):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(Transform):
    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(-x) - softplus(x)


class TanhTransform(Transform):
    codomain = constraints.interval(-1, 1)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - x - softplus(-2 * x))


class TransformedDistribution(Distribution):
    """The transforms must keep the shape of the base distribution's samples."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.base_dist = base_distribution
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        self.has_rsample = base_distribution.has_rsample
        shape = base_distribution._extended_shape()
        ranks = [len(base_distribution.event_shape), *(t.domain.event_dim for t in self.transforms)]
        kept = len(shape) - max(ranks)
        super().__init__(shape[:kept], shape[kept:], validate_args)

    def _transformed(self, x: Tensor) -> Tensor:
        shape = x.shape
        for transform in self.transforms:
            x = transform(x)
        if x.shape != shape:
            raise NotImplementedError(
                f"the transforms turn samples of {list(shape)} into {list(x.shape)}: "
                "give the base distribution that shape"
            )
        return x

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        rank, changes = len(self.event_shape), []
        for transform in reversed(self.transforms):
            value, result = transform.inv(value), value
            change = transform.log_abs_det_jacobian(value, result)
            changes.append(sum_last(change, rank - transform.domain.event_dim))
        base = self.base_dist
        return sum_last(base.log_prob(value), rank - len(base.event_shape)) - sum(changes)


class LogNormal(TransformedDistribution):
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        normal = Normal(loc, scale, validate_args)
        self.loc, self.scale = normal.loc, normal.scale
        super().__init__(normal, ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
