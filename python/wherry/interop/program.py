"""A traced forward pass as plain data, and its interpreter.

Values are numbered: first the graph's inputs, then one for each node. An argument is a constant, a
list, or a pair such as ("value", 7), ("dtype", "int64"), ("state", "fc.weight") or ("graph", ...).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from wherry import _C
from wherry._tensor import Tensor
from wherry.interop import shapes, table
from wherry.interop.structure import Outline

DTYPES = {dtype.name: dtype for dtype in vars(_C).values() if isinstance(dtype, _C.dtype)}


class UntraceableError(RuntimeError):
    """The module can run only through its own Python code, so with PyTorch at hand."""


class Node(TypedDict):
    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    module: str
    frees: list[int]  # The values that no later node reads.


class Graph(TypedDict):
    nodes: list[Node]
    outputs: list[Any]


class Call(TypedDict):
    """What a trace depends on, apart from shapes."""

    arguments: Outline
    dtypes: list[str]
    training: list[bool]  # For each module.


class Program(TypedDict):
    call: Call
    examples: list[list[int]]
    shapes: list[list[Any]]
    guards: list[Any]
    graph: Graph
    result: Outline


def serves(program: Program, call: Call, sizes: Sequence[Sequence[int]]) -> bool:
    return program["call"] == call and shapes.fits(sizes, program["shapes"], program["guards"])


def run(graph: Graph, state: Callable[[str], Tensor], path: str | None, *inputs: Any) -> list[Any]:
    """The graph's outputs. With the model's `path`, each op is credited to its module."""
    values = list(inputs)

    def resolve(argument: Any) -> Any:
        if type(argument) is list:
            return [resolve(item) for item in argument]
        if type(argument) is not tuple:
            return argument
        kind, content = argument
        if kind == "value":
            return values[content]
        if kind == "graph":
            return functools.partial(run, content, state, path)
        return state(content) if kind == "state" else DTYPES[content]

    try:
        for node in graph["nodes"]:
            if path is not None:
                _C.set_module(f"{path}.{node['module']}".strip("."))
            kwargs = {name: resolve(item) for name, item in node["kwargs"].items()}
            values.append(table.find(node["op"])(*resolve(node["args"]), **kwargs))
            for index in node["frees"]:
                values[index] = None
        outputs: list[Any] = resolve(graph["outputs"])
        return outputs
    finally:
        # `resolve` is in a cycle with itself, which would keep the outputs alive.
        values.clear()
        if path is not None:
            _C.set_module(path)
