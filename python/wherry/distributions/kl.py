"""The Kullback-Leibler divergence, where it has a closed form."""

from __future__ import annotations

import math

from wherry._tensor import Tensor
from wherry.distributions.bernoulli import Bernoulli
from wherry.distributions.categorical import Categorical
from wherry.distributions.distribution import Distribution
from wherry.distributions.independent import Independent
from wherry.distributions.multivariate_normal import MultivariateNormal
from wherry.distributions.normal import Normal
from wherry.distributions.uniform import Uniform
from wherry.nn.functional import logsigmoid


def _terms(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """`p * log(p / q)`, with its limits where either is 0."""
    return (p * log_ratio.masked_fill(p == 0, 0)).masked_fill((q == 0) & (p > 0), math.inf)


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = (p.scale / q.scale).square()
        return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2
    if isinstance(p, MultivariateNormal) and isinstance(q, MultivariateNormal):
        return q._squared_distance(p.scale_tril) / 2 - q.log_prob(p.loc) - p.entropy()
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        return _terms(p.probs, q.probs, p.logits - q.logits).sum(-1)
    if isinstance(p, Bernoulli) and isinstance(q, Bernoulli):
        heads = _terms(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
        tails = _terms(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))
        return heads + tails
    if isinstance(p, Uniform) and isinstance(q, Uniform):
        outside = (p.low < q.low) | (p.high > q.high)
        return (q.entropy() - p.entropy()).masked_fill(outside, math.inf)
    if (
        isinstance(p, Independent)
        and isinstance(q, Independent)
        and p.reinterpreted_batch_ndims == q.reinterpreted_batch_ndims
    ):
        return p._joined(kl_divergence(p.base_dist, q.base_dist))
    raise NotImplementedError(f"kl_divergence: no formula for {p!r} and {q!r}")
