"""Runs a module that cannot be traced: its own Python code decides, and wherry computes.

The code sees PyTorch tensors that have no memory. Each stands for one of wherry's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from wherry import _C, autograd
from wherry._tensor import Tensor
from wherry.interop import mirror, structure, table, tracing, translation
from wherry.interop.program import DTYPES, Call


class _Proxy(torch.Tensor):  # type: ignore[misc]
    inner: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(inner: Tensor) -> _Proxy:
        dtype = getattr(torch, inner.dtype.name)
        proxy: _Proxy = torch.Tensor._make_wrapper_subclass(
            _Proxy, inner.shape, inner.stride(), inner.storage_offset(), dtype=dtype
        )
        proxy.inner = inner
        return proxy

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise RuntimeError("from_torch: the module kept a tensor from a call that has ended")

    def __format__(self, spec: str) -> str:
        return format(self.inner, spec)

    def __repr__(self) -> str:
        return repr(self.inner)

    def tolist(self) -> Any:
        return self.inner.tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.inner.detach().clone().numpy()


class _Computing(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, state: dict[int, Tensor]) -> None:
        super().__init__()
        self._state = state

    def ours(self, value: Any) -> Any:
        if isinstance(value, _Proxy):
            return value.inner
        if isinstance(value, torch.Tensor):
            return self._state[id(value)] if id(value) in self._state else mirror.copied(value)
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return None
        if isinstance(value, torch.dtype):
            if mirror.dtype_name(value) not in DTYPES:
                raise table.UnsupportedError({f"the argument {value}": ["the model"]})
            return DTYPES[mirror.dtype_name(value)]
        return [self.ours(item) for item in value] if isinstance(value, list | tuple) else value

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = str(op), kwargs or {}
        if name.startswith(translation.NO_EFFECT):
            return None
        given = self.ours(args)
        named = {k: self.ours(v) for k, v in kwargs.items() if k not in translation.PLACEMENT}
        # Proxies have wherry's own strides, so the code can rely on them here.
        strided = name == "aten.as_strided.default"
        if not strided and not translation.accepts(name, given, named):
            if (decomposition := translation.decomposition(op)) is None:
                raise table.UnsupportedError({name: ["the model"]})
            with self, torch._C._AutoDispatchBelowADInplaceOrView():
                return decomposition(*args, **kwargs)
        function: Any = Tensor.as_strided if strided else table.find(name)
        with autograd.set_grad_enabled(torch.is_grad_enabled()):
            result = function(*given, **named)
        if not op._schema.is_mutable:
            return _proxies(result)
        if isinstance(args[0], _Proxy) and result is not args[0].inner:
            args[0].inner = result
            with no_dispatch():
                args[0].as_strided_(result.shape, result.stride(), result.storage_offset())
        return args[0]


def _proxies(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_proxies, value))
    return _Proxy.of(value) if isinstance(value, Tensor) else value


def run(module: Any, state: Callable[[str], Tensor], call: Call, tensors: list[Tensor]) -> Any:
    named = [
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ]
    computing = _Computing({id(tensor): state(name) for name, tensor in named})
    args, kwargs = structure.unflatten(call["arguments"], map(_Proxy.of, tensors))
    missing: translation.Missing = {}
    with (
        tracing.prepared(module, call, missing),
        torch.set_grad_enabled(_C.is_grad_enabled()),
        computing,
        # Below autograd, ops such as linear and attention arrive whole.
        torch._C._AutoDispatchBelowADInplaceOrView(),
    ):
        result = module(*args, **kwargs)
        with torch.no_grad():
            tracing.write_assigned(module, dict(named))
    if missing:
        raise table.UnsupportedError(missing)
    leaves: list[Any] = []
    outline = structure.flatten(result, lambda value: isinstance(value, torch.Tensor), leaves)
    return structure.unflatten(outline, map(computing.ours, leaves))
