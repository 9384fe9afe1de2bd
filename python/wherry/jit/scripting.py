"""TorchScript's and the compiler's marks. They change nothing: Python code runs as it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wherry import _C


def script(obj: Callable[..., Any] | None = None, **options: object) -> Any:
    """Gives the function or module back. It is a decorator, with or without options."""
    return script if obj is None else obj


disable = export = ignore = unused = script


def is_scripting() -> bool:
    return False


is_tracing = is_scripting


def is_compiling() -> bool:
    """Whether a `to_static` call is being recorded."""
    return _C.is_recording()
