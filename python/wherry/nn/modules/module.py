"""The base class of layers and models."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from wherry import _C
from wherry._C import origins_wanted
from wherry._tensor import Tensor, foreign, recompute
from wherry.autograd import no_grad
from wherry.nn.modules._hooks import CallHooks, Hook
from wherry.nn.modules._state import Stateful
from wherry.nn.modules._tree import Members
from wherry.nn.parameter import Parameter
from wherry.utils.hooks import RemovableHandle, add_hook


def _missing_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(
        f'Module [{type(self).__name__}] is missing the required "forward" function'
    )


class Module(Stateful):
    """Holds parameters, buffers and other modules, and computes with them in `forward`."""

    forward: Callable[..., Any] = _missing_forward
    training: bool
    _call_hooks: CallHooks | None = None

    if TYPE_CHECKING:
        _modules: Members[Module | None]

        def children(self) -> Iterator[Module]: ...
        def named_children(self) -> Iterator[tuple[str, Module]]: ...
        def modules(self) -> Iterator[Module]: ...
        def named_modules(
            self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
        ) -> Iterator[tuple[str, Module]]: ...

    def __init__(self) -> None:
        super().__init__()
        self.training = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "torch" in sys.modules:
            args, kwargs = foreign.adopted(args), kwargs and foreign.adopted(kwargs)
        for buffers in recompute.state.watching:
            buffers.watch(self)
        hooks = self._call_hooks
        if not origins_wanted():
            return (
                self.forward(*args, **kwargs) if hooks is None else hooks.call(self, args, kwargs)
            )
        previous = _C.set_module(self._dotted_path())
        try:
            return (
                self.forward(*args, **kwargs) if hooks is None else hooks.call(self, args, kwargs)
            )
        finally:
            _C.set_module(previous)

    def _hook_tables(self) -> CallHooks:
        if self._call_hooks is None:
            self._call_hooks = CallHooks()
        return self._call_hooks

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` runs before `forward`, and may return other arguments."""
        return add_hook(self._hook_tables().forward_pre, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """`hook(module, args, output)` runs after `forward`, and may return another output."""
        return add_hook(self._hook_tables().forward, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_output)` may return another `grad_output`."""
        return add_hook(self._hook_tables().backward_pre, Hook(hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` may return another `grad_input`."""
        return add_hook(self._hook_tables().backward, Hook(hook), prepend)

    register_backward_hook = register_full_backward_hook

    def get_submodule(self, target: str) -> Module:
        module = self
        for name in target.split(".") if target else ():
            module = _member(module, name, Module)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        if not target:
            raise ValueError("set_submodule: the target name is empty")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            _member(parent, name, Module)
        parent.add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        path, _, name = target.rpartition(".")
        parameter: Parameter = _member(self.get_submodule(path), name, Parameter)
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        buffer = owner._buffers.get(name)
        if buffer is None:
            raise AttributeError(f"{owner._get_name()} has no buffer `{name}`")
        return buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            else:
                _C.zero_grad(parameter)

    def _apply(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Converts every tensor. Parameters keep their identity, so optimizers stay valid."""
        for child in self.children():
            child._apply(fn)
        with no_grad():
            for parameter in self.parameters(recurse=False):
                converted = fn(parameter)
                if converted is not parameter:
                    grad, parameter.grad = parameter.grad, None
                    parameter._set_data(converted)
                    _C.set_role(parameter, "parameter")
                    if grad is not None and grad._state != "released":
                        parameter.grad = fn(grad)
            for name, buffer in list(self._buffers.items()):
                setattr(self, name, None if buffer is None else fn(buffer))
        Members.edits += 1
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Takes the arguments of `Tensor.to`. Only floating-point tensors change their dtype."""
        memory_format = kwargs.pop("memory_format", None)
        dtype = _C.zeros((0,), _C.float32).to(*args, **kwargs).dtype
        if not dtype.is_floating_point:
            raise TypeError(f"nn.Module.to only accepts floating point dtypes, but got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if memory_format is not None and tensor.ndim in (4, 5):
                tensor = tensor.to(memory_format=memory_format)
            return tensor.to(*args, **kwargs) if tensor.dtype.is_floating_point else tensor

        return self._apply(convert)

    def type(self, dst_type: _C.dtype) -> Self:
        return self._apply(lambda tensor: tensor.to(dst_type))

    def cuda(self, device: object = None) -> Self:
        return self.to("cuda")

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(_C.float32)

    def double(self) -> Self:
        return self.to(_C.float64)

    def half(self) -> Self:
        return self.to(_C.float16)

    def bfloat16(self) -> Self:
        return self.to(_C.bfloat16)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        children = self._child_lines()
        lines = "\n".join([*self.extra_repr().splitlines(), *children]).splitlines()
        if not children and len(lines) < 2:
            return f"{self._get_name()}({''.join(lines)})"
        return "\n  ".join([f"{self._get_name()}(", *lines]) + "\n)"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]


def _member(module: Module, name: str, kind: type) -> Any:
    if not hasattr(module, name):
        raise AttributeError(f"{module._get_name()} has no attribute `{name}`")
    member = getattr(module, name)
    if not isinstance(member, kind):
        raise AttributeError(f"`{name}` is not an nn.{kind.__name__}")
    return member
