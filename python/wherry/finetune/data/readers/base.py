"""What a reader is given, and what it gives."""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wherry.finetune.options import DataError, DataOptions

from ..decoding import Guesser, read_text
from ..layout import Columns
from ..notes import Notes

Record = tuple[str, Any]
"""A place such as `file:line`, and what stands there: values by name, or a `Document`."""


@dataclasses.dataclass(frozen=True)
class Document:
    """Plain text, in pieces."""

    place: str
    pieces: Iterable[str]


class Coded(int):
    """A class's number, from a file that also gives the class's name."""

    name: str


@dataclasses.dataclass(frozen=True)
class File:
    """A file to be read once, since it may be a pipe."""

    path: Path
    options: DataOptions
    columns: Columns
    notes: Notes
    guess: Guesser

    @functools.cached_property
    def _pieces(self) -> Iterator[str]:
        return read_text(self.path, self.options.encoding, self.notes, self.guess)

    @functools.cached_property
    def head(self) -> str:
        """The first tens of thousands of characters."""
        return next(self._pieces, "")

    def text(self) -> Iterator[str]:
        return itertools.chain([self.head], self._pieces)

    def library(self, module: str, extra: str) -> Any:
        """Imports a library that only this format needs."""
        try:
            return importlib.import_module(module)
        except ImportError:
            raise DataError(
                f"{self.path}: reading it needs wherry's `{extra}` extra: "
                f"pip install {module.partition('.')[0]}"
            ) from None
