"""Writes the files that list the API: docs/supported.md, and the stub of Tensor's methods.

Run it after adding a public name. A test fails while either file is out of date.
"""

import importlib
import inspect
import itertools
import re
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import wherry
from wherry._tensor import functions as _functions
from wherry._tensor import methods as _methods

ROOT = Path(__file__).resolve().parent.parent
MODULES = (
    *("nn", "nn.functional", "nn.init", "nn.utils", "optim", "optim.lr_scheduler"),
    *("utils.data", "utils.checkpoint", "autograd", "amp", "linalg", "special", "random"),
    *("optim.swa_utils", "distributions", "cuda", "testing", "autograd.functional"),
    *("func", "nn.utils.parametrize", "nn.utils.parametrizations", "nn.attention"),
)
INTRODUCTION = """\
# What is supported

These names take PyTorch's arguments and defaults. A name that is not here raises `AttributeError`,
and an argument that is not supported raises too. [pytorch.md](pytorch.md) lists the differences.
`python tools/describe_api.py` writes this page from the code.
"""
OPINFO = """\
`pytest --slow tests/tensor/test_opinfo.py` runs every float32 sample of PyTorch's own list of
operators, OpInfo, and compares values and gradients. Of random results, shapes and dtypes.

"""
OUTCOMES = (
    "all samples match",
    "some raise `NotImplementedError`, and the rest match",
    "all raise `NotImplementedError`",
    "absent",
)
STUB_HEAD = """\
# Written by tools/describe_api.py.
# ruff: noqa: E501
# fmt: off

import builtins
from collections.abc import Sequence
from typing import Any, Unpack, overload

from wherry import _C
from wherry._tensor import Tensor, _types
from wherry._tensor.functions import _results
from wherry._tensor.functions._common import Dims, Operand, Options
from wherry._tensor.functions._results import Found
"""


def _listed(names: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in sorted(set(names)))


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def _family_row(family: str) -> list[str]:
    members = list(_functions.members(family))
    return [
        family,
        _listed(name for name, _, first in members if first == "input"),
        _listed(name for name, _, first in members if first not in ("input", "self")),
        _listed(name for name, _, first in members if first == "self"),
    ]


def _public(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", "").startswith(module.__name__)
    ]


def _opinfo() -> str:
    by_outcome: dict[str, list[str]] = {"matches": [], "partly": [], "refused": [], "absent": []}
    for line in (ROOT / "tests" / "tensor" / "opinfo.txt").read_text().splitlines():
        name, outcome = line.split()
        by_outcome[outcome].append(name)
    rows = (
        [meaning, str(len(names)), "all the others" if outcome == "matches" else _listed(names)]
        for (outcome, names), meaning in zip(by_outcome.items(), OUTCOMES, strict=True)
    )
    return OPINFO + _table(["outcome", "entries", "which"], rows)


def supported() -> str:
    heads = [
        "family",
        "`wherry.name` and `Tensor.name`",
        "`wherry.name` alone",
        "`Tensor.name` alone",
    ]
    methods, functions = _functions.methods(), _functions.exported()
    rest = [
        ["`wherry`", _listed(name for name in dir(wherry) if name not in functions)],
        ["`Tensor`", _listed(n for n in dir(wherry.Tensor) if n[0] != "_" and n not in methods)],
    ]
    for name in MODULES:
        rest.append([f"`{name}`", _listed(_public(importlib.import_module(f"wherry.{name}")))])
    sections = {
        "Tensor functions": _table(heads, map(_family_row, _functions.FAMILIES)),
        "Everything else": _table(["in", "names"], rest),
        "Checked against PyTorch": _opinfo(),
    }
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


def _declaration(name: str, function: Callable[..., Any]) -> str:
    if variants := typing.get_overloads(function):
        return "".join(f"    @overload\n{_line(name, variant)}" for variant in variants)
    return _line(name, function)


def _line(name: str, function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    first, *rest = signature.parameters.values()
    parameters = [first.replace(name="self", annotation=first.empty)]
    parameters += [p if p.default is p.empty else p.replace(default=...) for p in rest]
    # Annotations are strings here, and so are shown in quotes.
    text = str(signature.replace(parameters=parameters)).replace("'", "").replace("Ellipsis", "...")
    return f"    def {name}{re.sub(r'P[.](kw)?args', 'Any', text)}: ...\n"


def _operators_stub() -> str:
    binary = [side + name for name in _methods.ARITHMETIC for side in ("", "r", "i")]
    lines = [
        f"__{name}__(self, other: Any) -> Tensor: ..."
        + "  # type: ignore[override]" * (name in ("eq", "ne"))
        for name in (*binary, *_methods.COMPARISONS, "matmul", "rmatmul")
    ]
    lines += [f"__{name}__(self) -> Tensor: ..." for name in ("neg", "pos", "abs", "invert")]
    lines += [
        "__getitem__(self, key: Any) -> Tensor: ...",
        "__setitem__(self, key: Any, value: Any) -> None: ...",
        "__init__(self, *args: Any) -> None: ...",
        "new(self, *args: Any) -> Tensor: ...",
    ]
    return "".join(f"    def {line}\n" for line in lines) + _line(
        "backward", wherry.Tensor.backward
    )


def methods_stub() -> str:
    # The casts have a class of their own, where `float` and `int` hide no built-in type.
    casts = {name: function for name, function, _ in _functions.members("casts")}
    rest = {name: f for name, f in _functions.methods().items() if name not in casts}
    classes = {"_Casts(_C.TensorBase)": casts, "Methods(_Casts)": rest}
    return (
        STUB_HEAD
        + "".join(
            f"\nclass {head}:\n" + "".join(itertools.starmap(_declaration, members.items()))
            for head, members in classes.items()
        )
        + _operators_stub()
    )


FILES = {"python/wherry/_tensor/_methods.pyi": methods_stub, "docs/supported.md": supported}

if __name__ == "__main__":
    for path, contents in FILES.items():
        (ROOT / path).write_text(contents())
