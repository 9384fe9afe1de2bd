"""Probability distributions, for policies and latent variables."""

from wherry._aliases import submodules
from wherry.distributions import constraints
from wherry.distributions.bernoulli import Bernoulli
from wherry.distributions.categorical import (
    Categorical,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from wherry.distributions.distribution import Distribution
from wherry.distributions.gamma import Beta, Dirichlet, Gamma
from wherry.distributions.independent import Independent
from wherry.distributions.kl import kl_divergence, register_kl
from wherry.distributions.mixture_same_family import MixtureSameFamily
from wherry.distributions.multivariate_normal import MultivariateNormal
from wherry.distributions.normal import Normal
from wherry.distributions.poisson import Poisson
from wherry.distributions.quantile import Exponential, Gumbel, Laplace
from wherry.distributions.transforms import (
    AffineTransform,
    ExpTransform,
    LogNormal,
    SigmoidTransform,
    TanhTransform,
    Transform,
    TransformedDistribution,
)
from wherry.distributions.uniform import Uniform

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Independent",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "SigmoidTransform",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]
__getattr__ = submodules(__name__)
