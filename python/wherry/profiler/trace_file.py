"""Traces as streams of text: writing them, and reading them one value at a time."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

from wherry import _C
from wherry._io.files import replacing
from wherry.memory import format_size

PathLike = str | os.PathLike[str]

MAX_TRACE_BYTES = 4 << 30
MAX_VALUE_CHARS = 16 << 20
_PIECE = 1 << 18
_SPACE = re.compile(r"[ \t\r\n]*")


class TraceError(ValueError):
    """A file that is not a whole trace which this version can read."""


class Trace(Protocol):
    name: str

    def text(self) -> Iterator[str]: ...


class RecordedTrace:
    name = "the recording"

    def __init__(self, recording: _C.ProfilerRecording) -> None:
        self._recording = recording

    def text(self) -> Iterator[str]:
        return iter(_C.TraceWriter(self._recording).next, "")


class TraceFile:
    def __init__(self, path: PathLike, max_bytes: int) -> None:
        self.name = os.fspath(path)
        self._path = Path(path).absolute()
        self._max_bytes = max_bytes
        self._check_size(os.stat(path).st_size)
        if not self._path.is_file():
            raise TraceError(f"{self.name} is not a regular file; name a trace file")

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise TraceError(
                f"{self.name} is too large: the limit is {format_size(self._max_bytes)} of JSON. "
                "Record fewer steps, or raise max_bytes= (--max-size)"
            )

    def text(self) -> Iterator[str]:
        with self._path.open("rb") as file:
            data = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            try:
                encoding = json.detect_encoding(data.peek(4)[:4])
                with io.TextIOWrapper(data, encoding, newline="") as reader:
                    while piece := reader.read(_PIECE):
                        self._check_size(data.tell())
                        yield piece
            except EOFError:
                raise TraceError(f"{self.name} is truncated: its gzip data ends early") from None
            except (gzip.BadGzipFile, zlib.error) as error:
                raise TraceError(f"{self.name} is damaged: {error}") from None
            except UnicodeError:
                raise TraceError(f"{self.name} is not a wherry trace: it is not text") from None


def write_text(path: PathLike, pieces: Iterable[str]) -> None:
    """Gzips if the name ends with .gz. A failure leaves what was there before."""
    zipped = Path(path).suffix.lower() == ".gz"
    with (
        replacing(Path(path), through_links=True) as file,
        gzip.GzipFile("", "wb", 1, file) if zipped else nullcontext(file) as out,
    ):
        for piece in pieces:
            out.write(piece.encode())


class _Cursor:
    """A place in a JSON text, of which only the value at hand is in memory."""

    def __init__(self, trace: Trace) -> None:
        self._name = trace.name
        self._pieces = trace.text()
        self._decode = json.JSONDecoder().raw_decode
        self._text = ""
        self._at = 0
        self._passed = 0
        self._is_fresh = False

    def _read_more(self) -> bool:
        piece = next(self._pieces, "")
        if piece:
            self._passed += self._at
            self._text, self._at = self._text[self._at :] + piece, 0
            self._is_fresh = True
        return bool(piece)

    def _broken(self, at: int, why: str) -> TraceError:
        return TraceError(
            f"{self._name} is truncated or damaged: {why} at character {self._passed + at:,}"
        )

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, choices: str) -> str:
        found = self.peek()
        if not found or found not in choices:
            raise self._broken(self._at, f"expected {' or '.join(choices)}")
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                # A number may go on in the next piece: "1", "1." and "1e-" all read as 1.
                if end + 2 < len(self._text) or not self._read_more():
                    self._at = end
                    return value
            except RecursionError:
                raise self._broken(self._at, "values nested too deeply") from None
            except ValueError as error:
                at = getattr(error, "pos", self._at)
                if len(self._text) - self._at > MAX_VALUE_CHARS:
                    raise self._broken(at, "invalid JSON, or a value over 16 MiB") from None
                if not self._read_more():
                    raise self._broken(at, "invalid JSON") from None

    def items(self) -> Iterator[Any]:
        self.take("[")
        if self.peek() == "]":
            self.take("]")
            return
        while True:
            yield from self._whole_lines() or [self.value()]
            if self.take(",]") == "]":
                return

    def _whole_lines(self) -> list[Any]:
        """Once for each piece, tries to decode all its items in one call, which is much faster."""
        if not self._is_fresh:
            return []
        self._is_fresh = False
        end = self._text.rfind("},\n", self._at) + 1
        try:
            values: list[Any] = json.loads(f"[{self._text[self._at : end]}]")
        except (ValueError, RecursionError):
            return []
        if values:
            self._at = end
        return values

    def expect_end(self) -> None:
        if self.peek():
            raise self._broken(self._at, "more text after the end")


def read_section(trace: Trace, section: str, to_the_end: bool = False) -> Iterator[Any]:
    """The items of one top-level array, or the one value that is no array."""
    cursor = _Cursor(trace)
    if cursor.peek() != "{":
        why = "it is not a JSON object" if cursor.peek() else "it is empty"
        raise TraceError(f"{trace.name} is not a wherry trace: {why}")
    cursor.take("{")
    found = False
    more = cursor.peek() != "}"
    while more:
        key = cursor.value()
        cursor.take(":")
        values = cursor.items() if cursor.peek() == "[" else [cursor.value()]
        if key == section:
            found = True
            yield from values
            if not to_the_end:
                return
        else:
            for _ in values:
                pass
        more = cursor.take(",}") == ","
    if not found:
        raise TraceError(f'{trace.name} is not a wherry trace: it has no "{section}" section')
    cursor.expect_end()
