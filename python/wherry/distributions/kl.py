"""The Kullback-Leibler divergence, where it has a closed form."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from wherry._tensor import Tensor
from wherry.distributions.bernoulli import Bernoulli
from wherry.distributions.categorical import Categorical, OneHotCategorical
from wherry.distributions.distribution import Distribution, sum_last
from wherry.distributions.gamma import Beta, Dirichlet, Gamma
from wherry.distributions.independent import Independent
from wherry.distributions.multivariate_normal import MultivariateNormal
from wherry.distributions.normal import Normal
from wherry.distributions.poisson import Poisson
from wherry.distributions.quantile import Exponential, Laplace
from wherry.distributions.transforms import LogNormal
from wherry.distributions.uniform import Uniform
from wherry.nn.functional import logsigmoid

Formula = Callable[[Any, Any], Tensor]


def _terms(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """`p * log(p / q)`, with its limits where either is 0."""
    return (p * log_ratio.masked_fill(p == 0, 0)).masked_fill((q == 0) & (p > 0), math.inf)


def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2


def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _terms(p.probs, q.probs, p.logits - q.logits).sum(-1)


def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    heads = _terms(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return heads + _terms(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    excess = ((p.concentration - q.concentration) * p._mean_logs()).sum(-1)
    return excess + q._log_beta() - p._log_beta()


def _gamma(p: Gamma, q: Gamma) -> Tensor:
    mean_log, shape = p.concentration.digamma() - p.rate.log(), q.concentration
    constant = shape.lgamma() - shape * q.rate.log()
    return constant - (shape - 1) * mean_log + q.rate * p.mean - p.entropy()


def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * (-gap / p.scale).exp()) / q.scale - (p.scale / q.scale).log() - 1


def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(f"kl_divergence: {p!r} and {q!r} join other dimensions")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


_OF_ONE_KIND: dict[type, Formula] = {
    Bernoulli: _bernoulli,
    Beta: lambda p, q: _dirichlet(p._dirichlet, q._dirichlet),
    Categorical: _categorical,
    Dirichlet: _dirichlet,
    Exponential: lambda p, q: q.rate / p.rate - (q.rate / p.rate).log() - 1,
    Gamma: _gamma,
    Independent: _independent,
    Laplace: _laplace,
    LogNormal: _normal,
    MultivariateNormal: lambda p, q: (
        q._squared_distance(p.scale_tril) / 2 - q.log_prob(p.loc) - p.entropy()
    ),
    Normal: _normal,
    OneHotCategorical: _categorical,
    Poisson: lambda p, q: p.rate * (p.rate.log() - q.rate.log()) - p.rate + q.rate,
    Uniform: _uniform,
}
_FORMULAS = {(kind, kind): formula for kind, formula in _OF_ONE_KIND.items()}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Decorates the formula for two kinds of distribution."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if formula := _FORMULAS.get((first, second)):
                return formula(p, q)
    raise NotImplementedError(f"kl_divergence: no formula for {p!r} and {q!r}")
