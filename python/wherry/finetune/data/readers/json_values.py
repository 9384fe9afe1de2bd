"""The records of JSON Lines, of JSON arrays, and of an object that holds a table.

The standard decoder reads each record. People's files hold NaN, commas between lines and numbers
whose spelling matters, none of which ijson keeps; it streams the tables that are too long for that.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wherry.finetune.options import DataError

from ..decoding import MAX_RECORD_CHARS, TooLongError, too_long
from ..layout import Columns
from ..values import parse
from . import json_tables
from .base import Document, File, Record

SUFFIXES = (".json", ".jsonl", ".ndjson")

# Data copied from a chat often keeps its Markdown code fence.
_GAP = re.compile(r"(?:[\s,\ufeff]+|```\w*)*")
# A value cut by the end of the buffer fails within this distance of it, as "\ud83d\ude0" does.
_CUT_REACH = 16
_START = re.compile(r'[\s\[]*\{\s*"')
_KEY = re.compile(r'"([^"\\\n]{1,64})"\s*:')


class _Scanner:
    def __init__(self, path: Path, pieces: Iterator[str]) -> None:
        self._path, self._pieces = path, pieces
        self._text, self._at, self._line = "", 0, 1

    @property
    def place(self) -> str:
        return f"{self._path}:{self._line}"

    def _grow(self) -> bool:
        """Double the unread text, so that a long record is parsed only a few times over."""
        parts = [self._text[self._at :]]
        wanted = min(len(parts[0]), MAX_RECORD_CHARS - len(parts[0]))
        for piece in self._pieces:
            parts.append(piece)
            wanted -= len(piece)
            if wanted < 0:
                break
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def advance(self, count: int) -> None:
        self._line += self._text.count("\n", self._at, self._at + count)
        self._at += count

    def peek(self) -> str:
        """The next character that is not a space or a comma, or "" at the end."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self.advance(gap.end() - self._at if gap else 0)
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = parse(self._text, self._at, self.place)
            except json.JSONDecodeError as error:
                problem = self._describe(error)
                cut = error.pos + _CUT_REACH > len(self._text) or "Unterminated" in error.msg
                if cut and len(self._text) - self._at > MAX_RECORD_CHARS:
                    raise too_long(self.place) from None
                if not cut or not self._grow():
                    raise DataError(problem) from None
            else:
                self.advance(end - self._at)
                return value

    def _describe(self, error: json.JSONDecodeError) -> str:
        line = self._line + self._text.count("\n", self._at, error.pos)
        near = self._text[error.pos : error.pos + 24].partition("\n")[0]
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        where = repr(near) if near else "the end of the line"
        later = f" on line {line}" if line > self._line else ""
        return f"{self.place}: not valid JSON: {cause[0].lower()}{cause[1:]} at {where}{later}"


def _looks_like_records(text: str, columns: Columns) -> bool:
    return bool(_START.match(text) and columns.find(_KEY.findall(text)))


def recognizes(file: File) -> bool:
    return _looks_like_records(file.head, file.columns)


def _records(place: str, value: Any, columns: Columns) -> Iterator[Record]:
    if isinstance(value, str):
        if _looks_like_records(value, columns):
            raise DataError(f"{place}: a record inside a JSON string; was it encoded twice?")
        yield place, Document(place, [value])
    elif isinstance(value, dict) and (rows := json_tables.rows(value, columns)):
        yield from ((f"{place} ({name})", row) for name, row in rows.items())
    else:
        yield place, value


def read(file: File) -> Iterator[Record]:
    """Each top-level value with its `file:line`; for a top-level array, each of its items."""
    scanner = _Scanner(file.path, file.text())
    opened, first = None, True
    while character := scanner.peek():
        place = scanner.place
        if character == ("]" if opened else "["):
            opened = None if opened else place
            scanner.advance(1)
        else:
            try:
                yield from _records(place, scanner.value(), file.columns)
            except TooLongError:
                if not (first and file.path.is_file()):
                    raise
                del scanner
                yield from json_tables.streamed(file, place)
                return
        first = False
    if opened:
        raise DataError(f"{opened}: this JSON array never closes; is the file cut short?")
