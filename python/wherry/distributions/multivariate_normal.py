"""The normal distribution of vectors."""

from __future__ import annotations

import math

import wherry
from wherry import linalg
from wherry._tensor import Tensor
from wherry.distributions.distribution import Distribution, Shape


class MultivariateNormal(Distribution):
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            raise ValueError("give one of covariance_matrix, precision_matrix and scale_tril")
        if loc.ndim < 1 or given[0].shape[-2:] != loc.shape[-1:] + loc.shape[-1:]:
            raise ValueError(f"loc {list(loc.shape)} does not fit a matrix {list(given[0].shape)}")
        try:
            matrix = given[0] if precision_matrix is None else linalg.inv(precision_matrix)
            self._scale = linalg.cholesky(matrix) if scale_tril is None else scale_tril
        except linalg.LinAlgError:
            raise ValueError("MultivariateNormal: the matrix must be positive-definite") from None
        batch = wherry.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._require("the scale's diagonal must be above 0", lambda: self._diagonal() > 0)

    def _diagonal(self) -> Tensor:
        return self._scale.diagonal(0, -2, -1)

    @property
    def scale_tril(self) -> Tensor:
        return self._scale.expand(self.batch_shape + self.event_shape + self.event_shape)

    @property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        return self.scale_tril.cholesky_inverse()

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = wherry.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + (self._scale @ noise.unsqueeze(-1)).squeeze(-1)

    def _squared_distance(self, columns: Tensor) -> Tensor:
        return linalg.solve_triangular(self._scale, columns, upper=False).square().sum((-2, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance((value - self.loc).unsqueeze(-1))
        return (self.event_shape[0] - distance) / 2 - self.entropy()

    def entropy(self) -> Tensor:
        constant = self.event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._diagonal().log().sum(-1) + constant).expand(self.batch_shape)
