"""The distribution of a count of rare events."""

from __future__ import annotations

import wherry
from wherry._tensor import Tensor
from wherry.distributions.distribution import Distribution, Shape, broadcast_all


class Poisson(Distribution):
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require("rate must be 0 or more", lambda: self.rate >= 0)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return wherry.poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must be a count", lambda: (value >= 0) & (value % 1 == 0))
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()
