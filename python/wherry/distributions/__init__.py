"""Probability distributions, for policies and latent variables."""

from wherry.distributions.bernoulli import Bernoulli
from wherry.distributions.categorical import Categorical
from wherry.distributions.distribution import Distribution
from wherry.distributions.independent import Independent
from wherry.distributions.kl import kl_divergence
from wherry.distributions.multivariate_normal import MultivariateNormal
from wherry.distributions.normal import Normal
from wherry.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "kl_divergence",
]
