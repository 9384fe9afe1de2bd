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

    def norms(self, tensor: Tensor) -> Tensor:
        # As in PyTorch, -1 means the whole tensor, and not the last dimension.
        if self.dim is None or self.dim == -1:
            return tensor.norm()
        others = [axis for axis in range(tensor.ndim) if axis != self.dim % tensor.ndim]
        return tensor.norm(2, others, keepdim=True) if others else tensor.abs()

    def weight(self, module: Module, training: bool) -> Tensor:
        direction = module.get_parameter(f"{self.name}_v")
        return direction * (module.get_parameter(f"{self.name}_g") / self.norms(direction))


@dataclass
class _SpectralNorm(_Derived):
    dim: int
    iterations: int
    eps: float

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def weight(self, module: Module, training: bool) -> Tensor:
        original = module.get_parameter(f"{self.name}_orig")
        u, v = (module.get_buffer(f"{self.name}_{letter}") for letter in "uv")
        matrix = self.matrix(original)
        with no_grad():
            for _ in range(self.iterations if training else 0):
                v.copy_(normalize(u @ matrix, dim=0, eps=self.eps))
                u.copy_(normalize(matrix @ v, dim=0, eps=self.eps))
        # Copies, since a second call may change the vectors before this one's backward.
        return original / u.clone().dot(matrix @ v.clone())


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Trains a weight as a length `name_g` and a direction `name_v`."""
    weight, hook = module.get_parameter(name).detach(), _WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", Parameter(hook.norms(weight)))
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
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) else 0
    weight, hook = module.get_parameter(name), _SpectralNorm(name, dim, n_power_iterations, eps)
    module.register_parameter(f"{name}_orig", weight)
    for letter, size in zip("uv", hook.matrix(weight).shape):
        start = normalize(wherry.randn(size, dtype=weight.dtype), dim=0, eps=eps)
        module.register_buffer(f"{name}_{letter}", start)
    hook.attach(module)
    # Scripts initialize `weight` afterwards, which must reach the parameter.
    setattr(module, name, weight.detach())
    return module


def remove_weight_norm(module: _Module, name: str = "weight") -> _Module:
    _WeightNorm.remove(module, name, ("_g", "_v"))
    return module


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    _SpectralNorm.remove(module, name, ("_orig", "_u", "_v"))
    return module
