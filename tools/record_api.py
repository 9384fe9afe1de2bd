"""Prints a release's import paths, names, arguments and flags, a line each.

    python tools/record_api.py > tests/released/api-VERSION.txt

tests/released checks every such list against today's package. A package's names are those that it
exports. A module inside a package counts by its path, and by its names if it has an `__all__`.
"""

import contextlib
import importlib
import inspect
import io
import pkgutil
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import wherry

_MARKS: dict[object, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}


def arguments(function: Any) -> list[str] | None:
    """As in a signature, with a bare = for a default, and . before a keyword-only argument."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        _MARKS.get(p.kind, "." if p.kind is p.KEYWORD_ONLY else "")
        + p.name
        + ("" if p.default is p.empty else "=")
        for p in parameters
    ]


def flags(*command: str) -> list[str]:
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        importlib.import_module("wherry.cli").main([*command, "--help"])
    listed = re.findall(r"^  (?:-\w(?: \S+)?, )?(--[\w-]+)|^    (\w+)  ", printed.getvalue(), re.M)
    return sorted(flag or subcommand for flag, subcommand in listed)


def _modules() -> Iterator[ModuleType]:
    yield wherry
    for found in pkgutil.walk_packages(wherry.__path__, "wherry."):
        if "._" not in found.name:
            yield importlib.import_module(found.name)


def _exported(module: ModuleType) -> list[str]:
    if module is wherry:
        return sorted({*dir(module), *module.__all__})
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    if module.__name__.count(".") > 1 and not module.__name__.startswith(
        ("wherry.nn", "wherry.optim", "wherry.utils", "wherry.autograd", "wherry.cuda")
    ):
        return []
    own = vars(module).items()
    return sorted(name for name, value in own if getattr(value, "__module__", 0) == module.__name__)


def _line(path: str, value: Any) -> str:
    found = arguments(value) if callable(value) else None
    return path if found is None else f"{path}({' '.join(found)})"


def lines() -> Iterator[str]:
    described: set[int] = set()
    for module in list(_modules()):
        yield f"{module.__name__}:"
        for name in _exported(module):
            if name.startswith("_"):
                continue
            value = getattr(module, name)
            if id(value) in described:
                yield f"  {name}"
                continue
            described.add(id(value))
            yield _line(f"  {name}", value)
            for owner in value.__mro__ if inspect.isclass(value) else ():
                if owner is value or owner.__module__.startswith("wherry._"):
                    for member in sorted(m for m in vars(owner) if not m.startswith("_")):
                        yield _line(f"  {name}.{member}", getattr(value, member, None))
    for command in [name for name in flags() if not name.startswith("-")]:
        yield " ".join(["$", command, *flags(command)])


if __name__ == "__main__":
    print(*lines(), sep="\n")
