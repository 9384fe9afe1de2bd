"""The gamma distribution, and those that are shares of gamma variables."""

from __future__ import annotations

from typing import Any

import wherry
from wherry._tensor import Tensor
from wherry.autograd.function import Function, once_differentiable
from wherry.distributions import constraints
from wherry.distributions.distribution import (
    Distribution,
    Shape,
    broadcast_all,
    inside_unit_interval,
)

# Each is accepted at least 95 times in 100. A fixed number reads no value, as a plan requires.
_PROPOSALS = 8


class _LogGamma(Function):
    """The logarithms of standard gamma samples, which themselves underflow for small shapes."""

    @staticmethod
    def forward(ctx: Any, shape: Tensor) -> Tensor:
        # Marsaglia and Tsang's rejection for shape + 1, brought down by a uniform's power.
        d = shape + 2 / 3
        accepted = wherry.ones_like(d)
        for _ in range(_PROPOSALS):
            z = wherry.randn_like(d)
            v = (1 + z / (9 * d).sqrt()) ** 3
            passes = wherry.rand_like(d).log() < z * z / 2 + d * (1 - v + v.log())
            accepted = wherry.where(passes, v, accepted)
        result = (d * accepted).log() - wherry.empty_like(d).exponential_() / shape
        ctx.save_for_backward(shape, result)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        """A sample moves so that its quantile stays. That is an integral over the density of log x,
        taken outward from the sample on the side where its terms have one sign."""
        shape, log_x = (x.unsqueeze(-1) for x in ctx.saved_tensors)
        spacing = 1 / 4
        distances = wherry.arange(-16, 12, spacing, dtype=shape.dtype).exp()
        gap = log_x - shape.digamma()
        steps = distances.copysign(gap)
        density = (shape * steps - (log_x + steps).exp() + log_x.exp()).exp()
        slope: Tensor = (density * (gap + steps).abs() * distances).sum(-1) * spacing
        return grad * slope


def _log_gamma_samples(concentration: Tensor, shape: Shape) -> Tensor:
    result: Tensor = _LogGamma.apply(concentration.double().expand(shape))
    return result


class Gamma(Distribution):
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require("concentration must be above 0", lambda: self.concentration > 0)
        self._require("rate must be above 0", lambda: self.rate > 0)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_gamma_samples(self.concentration, self._extended_shape(sample_shape))
        dtype = self.rate.dtype
        return (logs.exp() / self.rate).to(dtype).clamp(min=wherry.finfo(dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must be 0 or more", lambda: value >= 0)
        shape, rate = self.concentration, self.rate
        return shape * rate.log() + (shape - 1).xlogy(value) - rate * value - shape.lgamma()

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()


class Dirichlet(Distribution):
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = broadcast_all(concentration)
        if concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration needs a dimension of classes")
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)
        self._require("concentration must be above 0", lambda: self.concentration > 0)

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    def _log_beta(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self._total().digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = _log_gamma_samples(self.concentration, self._extended_shape(sample_shape))
        dtype = self.concentration.dtype
        return logs.softmax(-1).to(dtype).clamp(min=wherry.finfo(dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require("a value must be shares of 1", lambda: constraints.simplex.check(value))
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_beta()

    def entropy(self) -> Tensor:
        return self._log_beta() - ((self.concentration - 1) * self._mean_logs()).sum(-1)


class Beta(Distribution):
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        both = self.concentration1, self.concentration0 = broadcast_all(
            concentration1, concentration0
        )
        self._dirichlet = Dirichlet(wherry.stack(both, -1), validate_args)
        super().__init__(both[0].shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return inside_unit_interval(self._dirichlet.rsample(sample_shape)[..., 0])

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(wherry.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
