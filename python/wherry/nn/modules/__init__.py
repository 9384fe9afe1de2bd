"""The classes behind the names in `wherry.nn`."""

import importlib
from typing import Any

from wherry._aliases import submodules


def __getattr__(name: str) -> Any:
    """Scripts also import the classes from here."""
    if not name[0].isupper():
        return submodules(__name__)(name)
    return getattr(importlib.import_module("wherry.nn"), name)
