"""Weight and spectral normalization, as parametrizations."""

from __future__ import annotations

from typing import TypeVar

from wherry._tensor import Tensor
from wherry.nn.modules.module import Module
from wherry.nn.utils import reparametrize
from wherry.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_Module = TypeVar("_Module", bound=Module)
_FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / reparametrize.norms(direction, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return reparametrize.norms(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, power: reparametrize.PowerIteration) -> None:
        super().__init__()
        self.power = power
        u, v = power.vectors(weight)
        power.improve(weight, u, v, _FIRST_ITERATIONS)
        self.register_buffer("_u", u)
        self.register_buffer("_v", v)

    def forward(self, weight: Tensor) -> Tensor:
        return self.power.normalized(weight, self._u, self._v, self.training)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Trains a weight as a length and a direction."""
    return register_parametrization(module, name, _WeightNorm(dim))


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divides a weight by a running estimate of its largest singular value."""
    power = reparametrize.PowerIteration(module, n_power_iterations, eps, dim)
    power.left_first = True
    return register_parametrization(module, name, _SpectralNorm(getattr(module, name), power))
