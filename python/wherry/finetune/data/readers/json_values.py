"""The records of JSON Lines and of JSON arrays, one at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .decoding import MAX_RECORD_CHARS, too_long
from .options import DataError

MAX_DEPTH = 32

# Data copied from a chat often keeps its Markdown code fence.
_GAP = re.compile(r"(?:[\s,\ufeff]+|```\w*)*")
# A value cut by the end of the buffer fails within this distance of it, as "\ud83d\ude0" does.
_CUT_REACH = 16


class Number(float):
    """A JSON number that remembers its spelling, so that an answer of 1.50 stays "1.50"."""

    def __init__(self, text: str) -> None:
        self.text = text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, item in pairs:
        if value.setdefault(key, item) != item and item == item:  # NaN differs from itself.
            raise ValueError(f"the key {key!r} appears twice, with different values")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number)


def _check(value: object, depth: int = 1) -> None:
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)


def parse(text: str, start: int, place: str) -> tuple[Any, int]:
    """The value at `start`, and where it ends. Bad syntax raises `json.JSONDecodeError`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        _check(value)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise DataError(f"{place}: JSON nested deeper than {MAX_DEPTH} levels") from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise DataError(f"{place}: {half} is half of a character; was an emoji cut?") from None
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    return value, end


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


def read_values(path: Path, pieces: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its `file:line`; for a top-level array, each of its items."""
    scanner = _Scanner(path, pieces)
    opened = None
    while character := scanner.peek():
        if character == ("]" if opened else "["):
            opened = None if opened else scanner.place
            scanner.advance(1)
        else:
            yield scanner.place, scanner.value()
    if opened:
        raise DataError(f"{opened}: this JSON array never closes; is the file cut short?")
