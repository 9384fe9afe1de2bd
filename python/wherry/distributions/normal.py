"""The normal distribution."""

from __future__ import annotations

import math

import wherry
from wherry._tensor import Tensor
from wherry.distributions.distribution import Distribution, Shape, broadcast_all

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require("loc must not be NaN", lambda: ~self.loc.isnan())
        self._require("scale must be above 0", lambda: self.scale > 0)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = wherry.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must not be NaN", lambda: ~value.isnan())
        return ((value - self.loc) / self.scale).square() / -2 - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        return wherry.special.ndtr((value - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * wherry.special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)
