"""Distributions whose samples are the quantiles of uniform numbers."""

from __future__ import annotations

import math

import wherry
from wherry._tensor import Tensor
from wherry.distributions.distribution import (
    Distribution,
    Shape,
    broadcast_all,
    inside_unit_interval,
)

_EULER = 0.5772156649015329


class _LocationScale(Distribution):
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require("scale must be above 0", lambda: self.scale > 0)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        uniform = wherry.rand(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.icdf(inside_unit_interval(uniform))

    def _standardized(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale


class Laplace(_LocationScale):
    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (value - 0.5).sign() * (-2 * (value - 0.5).abs()).log1p()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


class Gumbel(_LocationScale):
    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * _EULER

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standardized(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + 1 + _EULER


class Exponential(_LocationScale):
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(0, self.rate.reciprocal(), validate_args)
        self._require("rate must be above 0", lambda: self.rate > 0)

    @property
    def mean(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must be 0 or more", lambda: value >= 0)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
