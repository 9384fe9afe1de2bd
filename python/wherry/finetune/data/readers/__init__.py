"""One reader for each format. A module here is found by what it defines:

- `SUFFIXES`, the endings of its files' names;
- `read(file)`, which yields each record with its place;
- if it can, `recognizes(file)`, for a file whose name does not tell, such as a pipe.

A file that no reader claims is plain text.
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from .base import Document, File, Record

# A blank first piece shorter than this is the whole file.
_BLANK_PROBE = 4096


@functools.cache
def _readers() -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return [module for module in modules if hasattr(module, "SUFFIXES")]


def named(path: Path) -> ModuleType | None:
    name = path.name.lower()
    # Editors add .txt to a name that they do not know.
    for ending in ("gz", "zst", "zstd", "xz", "bz2", "txt"):
        name = name.removesuffix(f".{ending}")
    return next((reader for reader in _readers() if name.endswith(reader.SUFFIXES)), None)


def read(file: File) -> Iterator[Record]:
    sniffing = (r for r in _readers() if hasattr(r, "recognizes") and r.recognizes(file))
    if reader := named(file.path) or next(sniffing, None):
        yield from reader.read(file)
    elif file.head.strip() or len(file.head) > _BLANK_PROBE:
        yield str(file.path), Document(str(file.path), file.text())
