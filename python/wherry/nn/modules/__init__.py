"""The classes behind the names in `wherry.nn`."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """Scripts also import the classes from here."""
    if not name[0].isupper():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("wherry.nn"), name)
