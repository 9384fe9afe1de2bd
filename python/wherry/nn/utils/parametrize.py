"""Weights that modules compute from other parameters whenever they are read."""

from __future__ import annotations

from typing import Any, TypeVar

from wherry._tensor import Tensor
from wherry.autograd import no_grad
from wherry.nn.modules.container import ModuleDict, ModuleList
from wherry.nn.modules.module import Module
from wherry.nn.parameter import Parameter

__all__ = ["is_parametrized", "register_parametrization", "remove_parametrizations"]

_Module = TypeVar("_Module", bound=Module)


class ParametrizationList(ModuleList):
    """Holds `original`, or `original0` and so on, and applies its modules to them in turn."""

    def __init__(self, first: Module, original: Tensor) -> None:
        super().__init__([first])
        with no_grad():
            start = first.right_inverse(original) if hasattr(first, "right_inverse") else original
        if not isinstance(start, Tensor):
            for number, part in enumerate(start):
                setattr(self, f"original{number}", Parameter(part, original.requires_grad))
            return
        if start is not original:
            original.data = start
        if isinstance(original, Parameter):
            self.original = original
        else:
            self.register_buffer("original", original)

    def forward(self) -> Any:
        first, *others = self
        value = first(*self.parameters(recurse=False), *self.buffers(recurse=False))
        for module in others:
            value = module(value)
        return value


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    holder = module._modules.get("parametrizations")
    names = [] if holder is None else list(holder._modules)
    return bool(names) if tensor_name is None else tensor_name in names


def register_parametrization(
    module: _Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Module:
    """Makes `module.tensor_name` the result of `parametrization` on what it is now."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList(parametrization, original)
    if not is_parametrized(module):
        # A class of its own, to hold this module's properties.
        module.__class__ = type(f"Parametrized{type(module).__name__}", (type(module),), {})
        module.parametrizations = ModuleDict()
    delattr(module, tensor_name)
    module.parametrizations[tensor_name] = chain
    setattr(type(module), tensor_name, property(lambda self: self.parametrizations[tensor_name]()))
    return module


def remove_parametrizations(
    module: _Module, tensor_name: str, leave_parametrized: bool = True
) -> _Module:
    """Makes the tensor plain again: with its present value, or with the original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {module._get_name()} is not parametrized")
    chain = module.parametrizations[tensor_name]
    tensor = getattr(chain, "original", None)
    if tensor is None and not leave_parametrized:
        raise ValueError(f"{tensor_name!r} is made of several tensors, so it has no one original")
    if tensor is None:
        tensor = Parameter(chain().detach(), chain.original0.requires_grad)
    elif leave_parametrized:
        tensor.data = chain().detach()
    del module.parametrizations[tensor_name]
    # Copies of the module share its class, so that is replaced and not edited.
    kind = type(module)
    kept = {name: vars(kind)[name] for name in module.parametrizations}
    module.__class__ = type(kind.__name__, kind.__bases__, kept) if kept else kind.__bases__[0]
    if not kept:
        del module.parametrizations
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor)
    return module
