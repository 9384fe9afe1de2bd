"""A weighted choice among distributions of one kind."""

from __future__ import annotations

from wherry._tensor import Tensor
from wherry.distributions.categorical import Categorical
from wherry.distributions.distribution import Distribution, Shape


class MixtureSameFamily(Distribution):
    """The last dimension of the components' batch counts them."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        weights, batch = mixture_distribution.logits.shape, component_distribution.batch_shape
        if weights[-1:] != batch[-1:]:
            raise ValueError(f"weights {list(weights)} do not fit components {list(batch)}")
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)
        self._dim = -1 - len(self.event_shape)

    def _weighted_sum(self, weights: Tensor, values: Tensor) -> Tensor:
        return (weights[(..., *[None] * len(self.event_shape))] * values).sum(self._dim)

    @property
    def mean(self) -> Tensor:
        return self._weighted_sum(self.mixture_distribution.probs, self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        spread = parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)).square()
        return self._weighted_sum(self.mixture_distribution.probs, spread)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        probs = self.mixture_distribution.probs.expand(self.component_distribution.batch_shape)
        picks = Categorical(probs).sample(sample_shape)[(..., *[None] * -self._dim)]
        drawn = self.component_distribution.sample(sample_shape)
        return drawn.take_along_dim(picks, self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (each + self.mixture_distribution.logits).logsumexp(-1)
