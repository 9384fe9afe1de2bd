"""The distribution of a choice among classes."""

from __future__ import annotations

import math

import wherry
from wherry._tensor import Tensor
from wherry.distributions.distribution import (
    Distribution,
    Shape,
    inside_unit_interval,
    the_one_given,
)
from wherry.nn.functional import one_hot


class Categorical(Distribution):
    """The last dimension holds the classes. `probs` and `logits` are normalized over it."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = the_one_given(probs, logits)
        if given.ndim == 0:
            raise ValueError("Categorical: probs or logits needs a dimension of classes")
        if probs is None:
            self.probs, self.logits = given.softmax(-1), given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = inside_unit_interval(self.probs).log()
        super().__init__(given.shape[:-1], (), validate_args)
        self._require("probabilities must be 0 or more, and not NaN", lambda: self.probs >= 0)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self.probs.shape[-1])
        drawn = wherry.multinomial(rows, math.prod(sample_shape), True)
        return drawn.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        classes, index = self.logits.shape[-1], value.long()
        self._require(
            f"a value must be a whole number from 0 to {classes - 1}",
            lambda: (index == value) & (index >= 0) & (index < classes),
        )
        picks, logits = wherry.broadcast_tensors(index.unsqueeze(-1), self.logits)
        return logits.gather(-1, picks[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        # A masked class has the logit -inf, whose product with its probability would be NaN.
        return -(self.logits.clamp(min=wherry.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class OneHotCategorical(Distribution):
    """As `Categorical`, but a value is a row with a one at its class."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        self.probs, self.logits = self._categorical.probs, self._categorical.logits
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:], validate_args)

    def _rows(self, classes: Tensor) -> Tensor:
        return one_hot(classes, self.event_shape[0]).to(self.probs.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    def mode(self) -> Tensor:
        return self._rows(self._categorical.mode)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._rows(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its samples have the gradient of the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
