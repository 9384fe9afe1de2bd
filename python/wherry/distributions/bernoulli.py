"""The distribution of a coin."""

from __future__ import annotations

import wherry
from wherry._tensor import Tensor
from wherry.distributions.distribution import (
    Distribution,
    Shape,
    broadcast_all,
    inside_unit_interval,
    the_one_given,
)
from wherry.nn.functional import binary_cross_entropy_with_logits


class Bernoulli(Distribution):
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = the_one_given(probs, logits)
        self.probs = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else inside_unit_interval(given).logit()
        super().__init__(given.shape, (), validate_args)
        self._require("probs must be from 0 to 1", lambda: (self.probs >= 0) & (self.probs <= 1))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    def mode(self) -> Tensor:
        return self.probs.detach().round().masked_fill(self.probs == 0.5, wherry.nan)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return wherry.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must be 0 or 1", lambda: (value == 0) | (value == 1))
        logits, value = broadcast_all(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
