"""From an exported FX graph to a `program.Graph`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wherry.interop import mirror, table
from wherry.interop.program import DTYPES, Graph, Node

# Checks of what the shapes and dtypes of the inputs have settled already.
NO_EFFECT = ("aten._assert_tensor_metadata", "aten.sym_constrain_range", "aten._assert_async")
PLACEMENT = ("device", "layout", "pin_memory", "memory_format")

Missing = dict[str, list[str]]


def note(missing: Missing, what: str, module: str) -> None:
    users = missing.setdefault(what, [])
    if (module or "the model's forward") not in users:
        users.append(module or "the model's forward")


def _op_name(target: Any) -> str:
    return str(target) if isinstance(target, torch._ops.OpOverload) else str(target.__name__)


def _module_of(node: Any) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]).partition(".")[2] if paths else ""


def accepts(op: str, args: list[Any], kwargs: dict[str, Any]) -> bool:
    try:
        function = table.find(op)
        if inspect.isfunction(function):
            inspect.signature(function).bind(*args, **kwargs)
    except (table.UnsupportedError, TypeError):
        return False
    return True


def decomposition(op: Any) -> Callable[..., Any] | None:
    """PyTorch's own way to write an op as simpler ones."""
    if isinstance(op, torch._ops.OpOverload) and op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    return _core_decompositions().get(op)


@functools.cache
def _core_decompositions() -> dict[Any, Callable[..., Any]]:
    return dict(torch._decomp.core_aten_decompositions().items())


def _reads(argument: Any) -> Iterator[int]:
    if isinstance(argument, list):
        for item in argument:
            yield from _reads(item)
    elif isinstance(argument, tuple) and argument[0] == "value":
        yield argument[1]


def _mark_last_reads(graph: Graph, input_count: int) -> None:
    needed = set(_reads(graph["outputs"]))
    for index, node in reversed(list(enumerate(graph["nodes"], input_count))):
        touched = {index, *_reads(node["args"]), *_reads(list(node["kwargs"].values()))}
        node["frees"] = sorted(touched - needed)
        needed |= touched


def translate(module: Any, known: dict[str, Any], missing: Missing) -> Graph:
    """`known` gives the placeholders that are not inputs. What wherry lacks goes in `missing`."""
    placeholders = [node.name for node in module.graph.nodes if node.op == "placeholder"]
    inputs = [name for name in placeholders if name not in known]
    names = known | {name: ("value", index) for index, name in enumerate(inputs)}
    graph = Graph(nodes=[], outputs=[])

    def encode(argument: Any, user: str) -> Any:
        if isinstance(argument, torch.fx.Node):
            return names[argument.name]
        if isinstance(argument, list | tuple):
            return [encode(item, user) for item in argument]
        if isinstance(argument, torch.device | torch.layout | torch.memory_format):
            return None
        if isinstance(argument, torch.dtype) and mirror.dtype_name(argument) in DTYPES:
            return "dtype", mirror.dtype_name(argument)
        if not (argument is None or isinstance(argument, bool | int | float | str)):
            note(missing, f"the argument {argument}", user)
        return argument

    for node in module.graph.nodes:
        user = _module_of(node)
        if node.op == "get_attr":
            found = getattr(module, node.target)
            is_tensor = isinstance(found, torch.Tensor)
            names[node.name] = (
                mirror.copied(found) if is_tensor else ("graph", translate(found, {}, missing))
            )
        elif node.op == "output":
            result = encode(node.args[0], user)
            graph["outputs"] = result if isinstance(result, list) else [result]
        elif node.op == "call_function" and not _op_name(node.target).startswith(NO_EFFECT):
            op, args = _op_name(node.target), encode(node.args, user)
            kwargs = {k: encode(v, user) for k, v in node.kwargs.items() if k not in PLACEMENT}
            if not accepts(op, args, kwargs):
                note(missing, op, user)
            names[node.name] = ("value", len(inputs) + len(graph["nodes"]))
            graph["nodes"].append(Node(op=op, args=args, kwargs=kwargs, module=user, frees=[]))
    _mark_last_reads(graph, len(inputs))
    return graph
