"""Weights that a hook computes from other parameters before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import wherry
from wherry._tensor import Tensor
from wherry.autograd import no_grad
from wherry.nn.functional import normalize
from wherry.nn.modules.module import Module
from wherry.nn.parameter import Parameter

_Module = TypeVar("_Module", bound=Module)


def norms(tensor: Tensor, dim: int | None) -> Tensor:
    """A norm for each index of `dim`. As in PyTorch, -1 means the whole tensor."""
    if dim is None or dim == -1:
        return tensor.norm()
    others = [axis for axis in range(tensor.ndim) if axis != dim % tensor.ndim]
    return tensor.norm(2, others, keepdim=True) if others else tensor.abs()


class PowerIteration:
    """Follows a weight's largest singular value, by a left and a right vector."""

    left_first = False  # PyTorch's hook and its parametrization differ in this.

    def __init__(self, module: Module, iterations: int, eps: float, dim: int | None) -> None:
        if iterations < 1:
            raise ValueError(f"n_power_iterations must be positive, not {iterations}")
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim
        self.iterations, self.eps = iterations, eps

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def vectors(self, weight: Tensor) -> list[Tensor]:
        draws = (wherry.randn(size, dtype=weight.dtype) for size in self._matrix(weight).shape)
        return [normalize(draw, dim=0, eps=self.eps) for draw in draws]

    def improve(self, weight: Tensor, u: Tensor, v: Tensor, iterations: int) -> None:
        matrix = self._matrix(weight.detach())
        if self.left_first:
            matrix, u, v = matrix.T, v, u
        for _ in range(iterations):
            v.copy_(normalize(u @ matrix, dim=0, eps=self.eps))
            u.copy_(normalize(matrix @ v, dim=0, eps=self.eps))

    def normalized(self, weight: Tensor, u: Tensor, v: Tensor, training: bool) -> Tensor:
        self.improve(weight, u, v, self.iterations if training else 0)
        # Copies, since a second call may change the vectors before this one's backward.
        return weight / u.clone().dot(self._matrix(weight) @ v.clone())


@dataclass
class _Derived:
    name: str

    def weight(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.weight(module, module.training))

    def attach(self, module: Module) -> None:
        delattr(module, self.name)
        with no_grad():
            setattr(module, self.name, self.weight(module, False))
        module.register_forward_pre_hook(self)

    @classmethod
    def remove(cls, module: Module, name: str, suffixes: tuple[str, ...]) -> None:
        hooks = module._hook_tables().forward_pre
        for key, hook in hooks.items():
            if isinstance(hook.function, cls) and hook.function.name == name:
                weight = hook.function.weight(module, False).detach()
                for suffix in ("", *suffixes):
                    delattr(module, name + suffix)
                module.register_parameter(name, Parameter(weight))
                del hooks[key]
                return
        raise ValueError(f"{name!r} of {type(module).__name__} is not normalized in this way")


@dataclass
class _WeightNorm(_Derived):
    dim: int | None

    def weight(self, module: Module, training: bool) -> Tensor:
        direction = module.get_parameter(f"{self.name}_v")
        return direction * (module.get_parameter(f"{self.name}_g") / norms(direction, self.dim))


@dataclass
class _SpectralNorm(_Derived):
    power: PowerIteration

    def weight(self, module: Module, training: bool) -> Tensor:
        u, v = (module.get_buffer(f"{self.name}_{letter}") for letter in "uv")
        return self.power.normalized(module.get_parameter(f"{self.name}_orig"), u, v, training)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Trains a weight as a length `name_g` and a direction `name_v`."""
    weight, hook = module.get_parameter(name).detach(), _WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", Parameter(norms(weight, dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook.attach(module)
    return module


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divides a weight by a running estimate of its largest singular value."""
    weight, power = module.get_parameter(name), PowerIteration(module, n_power_iterations, eps, dim)
    module.register_parameter(f"{name}_orig", weight)
    for letter, start in zip("uv", power.vectors(weight)):
        module.register_buffer(f"{name}_{letter}", start)
    _SpectralNorm(name, power).attach(module)
    # Scripts initialize `weight` afterwards, which must reach the parameter.
    setattr(module, name, weight.detach())
    return module


def remove_weight_norm(module: _Module, name: str = "weight") -> _Module:
    _WeightNorm.remove(module, name, ("_g", "_v"))
    return module


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    _SpectralNorm.remove(module, name, ("_orig", "_u", "_v"))
    return module
