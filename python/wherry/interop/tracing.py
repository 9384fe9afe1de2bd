"""Runs `torch.export` on a module, for one kind of call."""

from __future__ import annotations

import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from wherry.interop import mirror, shapes, structure, table, translation
from wherry.interop.program import Call, Program, UntraceableError

_Module: Any = torch.nn.Module
_FunctionMode: Any = torch.overrides.TorchFunctionMode


class _NeverBelowZero(_FunctionMode):  # type: ignore[misc]
    """Decides `if torch.rand([]) < p` for p = 0, which is how models switch layer drop off."""

    def __init__(self) -> None:
        super().__init__()
        self.draw = self.comparison = None

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__bool__" and args[0] is self.comparison:
            return False
        result = function(*args, **(kwargs or {}))
        if function is torch.rand:
            self.draw = result
        elif name in ("lt", "__lt__") and len(args) == 2 and args[0] is self.draw:
            self.comparison = result if isinstance(args[1], int | float) and args[1] <= 0 else None
        return result


def write_assigned(module: Any, before: dict[str, Any]) -> None:
    """Turns `self.buffer = value` into a write. Export drops it in all but the outermost module."""
    for name, value in module.named_buffers(remove_duplicate=False):
        old = before.get(name)
        if old is not None and value is not old:
            if value.shape != old.shape or value.dtype != old.dtype:
                raise table.UnsupportedError({"giving a buffer a new shape or dtype": [name]})
            old.copy_(value.detach())


class _Flat(_Module):  # type: ignore[misc]
    """The module as a function from tensors to tensors."""

    def __init__(
        self, module: Any, arguments: structure.Outline, results: list[structure.Outline]
    ) -> None:
        super().__init__()
        self.module = module
        # Export undoes what a forward does to its module's attributes, but not to a closure.
        self.unflatten: Callable[..., Any] = lambda tensors: structure.unflatten(
            arguments, iter(tensors)
        )
        self.report: Callable[..., None] = lambda outline: results.append(outline)

    def forward(self, tensors: list[Any]) -> list[Any]:
        args, kwargs = self.unflatten(tensors)
        buffers = dict(self.module.named_buffers(remove_duplicate=False))
        with _NeverBelowZero():
            result = self.module(*args, **kwargs)
        write_assigned(self.module, buffers)
        leaves: list[Any] = []
        traced = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
        self.report(structure.flatten(result, lambda value: isinstance(value, traced), leaves))
        return leaves


@contextlib.contextmanager
def _changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    previous = vars(owner)[name] if name in vars(owner) else getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


def _noting_custom_gradients(missing: translation.Missing) -> Any:
    """Export traces through an autograd.Function and drops its backward without a word."""
    apply = vars(torch.autograd.Function)["apply"].__func__

    def noting(cls: type, *args: Any, **kwargs: Any) -> Any:
        # Reentrant checkpointing runs its function without gradients.
        harmless = cls.__module__.startswith("torch.") and cls.__name__ != "CheckpointFunction"
        if torch.is_grad_enabled() and not harmless:
            translation.note(missing, f"the custom backward of {cls.__name__}", cls.__module__)
        return apply(cls, *args, **kwargs)

    return _changed(torch.autograd.Function, "apply", classmethod(noting))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Export logs, and prints the partial graph, before it raises what we may recover from."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _export(flat: _Flat, examples: list[Any]) -> Any:
    every_size = [dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in examples]
    # Some code cannot be traced with sizes unknown. What is wrong with it anyway is raised below.
    try:
        return torch.export.export(flat, (examples,), dynamic_shapes=(every_size,))
    except Exception as error:
        if isinstance(error, GuardOnDataDependentSymNode):
            raise
    return torch.export.export(flat, (examples,))


@contextlib.contextmanager
def _restoring(part: Any) -> Iterator[None]:
    """What the call assigns to a module's attributes is not kept."""
    tables = [(entries, dict(entries)) for entries in (vars(part), part._buffers)]
    try:
        yield
    finally:
        for current, before in tables:
            current.clear()
            current.update(before)


@contextlib.contextmanager
def prepared(module: Any, call: Call, missing: translation.Missing) -> Iterator[None]:
    """The module in the modes of the call, and without a cache of keys and values."""
    with contextlib.ExitStack() as stack:
        for part, training in zip(module.modules(), call["training"], strict=True):
            stack.enter_context(_restoring(part))
            part.training = training
            if getattr(getattr(part, "config", None), "use_cache", False):
                stack.enter_context(_changed(part.config, "use_cache", False))
        stack.enter_context(_noting_custom_gradients(missing))
        yield


def trace(module: Any, call: Call, sizes: list[list[int]]) -> Program:
    results: list[structure.Outline] = []
    missing: translation.Missing = {}
    examples = [torch.zeros(s, dtype=getattr(torch, d)) for s, d in zip(sizes, call["dtypes"])]
    with (
        prepared(module, call, missing),
        torch.enable_grad(),
        torch.random.fork_rng(devices=[]),
        _quiet(),
    ):
        try:
            exported = _export(_Flat(module, call["arguments"], results), examples)
        except table.UnsupportedError:
            raise
        except Exception as error:
            raise UntraceableError(f"torch.export cannot trace the model: {error}") from error

    known: dict[str, Any] = {}
    for spec in exported.graph_signature.input_specs:
        if spec.kind.name in ("PARAMETER", "BUFFER"):
            known[spec.arg.name] = ("state", spec.target.removeprefix("module."))
        elif spec.kind.name == "CONSTANT_TENSOR":
            known[spec.arg.name] = mirror.copied(exported.constants[spec.target])
        elif spec.kind.name != "USER_INPUT":
            translation.note(missing, f"an input of kind {spec.kind.name}", "")
    graph = translation.translate(exported.graph_module, known, missing)
    targets = {str(node.target): node.target for node in exported.graph.nodes}
    if missing and all(translation.decomposition(targets.get(op)) for op in missing):
        raise UntraceableError(f"wherry has {', '.join(missing)} only as simpler ops")
    if missing:
        raise table.UnsupportedError(missing)
    inputs = [n for n in exported.graph.nodes if n.op == "placeholder" and n.name not in known]
    expected, guards = shapes.conditions([node.meta["val"] for node in inputs], sizes)
    return Program(
        call=call, examples=sizes, shapes=expected, guards=guards, graph=graph, result=results[-1]
    )
