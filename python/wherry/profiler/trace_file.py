"""Traces as streams of text: writing them, and reading them one value at a time."""

from __future__ import annotations

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import ijson

from wherry import _C
from wherry._io.files import replacing
from wherry.memory import format_size

PathLike = str | os.PathLike[str]

MAX_TRACE_BYTES = 4 << 30
MAX_VALUE_CHARS = 16 << 20
MAX_DEPTH = 64
_PIECE = 1 << 16
_OPENING, _CLOSING = {"start_map", "start_array"}, {"end_map", "end_array"}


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


class _Events:
    """A trace's JSON as ijson's events, of which only the value at hand is in memory."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.read_chars = self._value_start = 0
        self.stream = ijson.basic_parse(ijson.from_iter(self._pieces()), use_float=True)

    def _pieces(self) -> Iterator[bytes]:
        for piece in self._trace.text():
            self.read_chars += len(piece)
            if self.read_chars - self._value_start > MAX_VALUE_CHARS:
                raise ijson.JSONError("a value over 16 MiB")
            yield piece.encode()

    def values(self) -> Iterator[Any]:
        """The items of the array that comes next, or the one value that is no array."""
        first = next(self.stream)
        for kind, value in self.stream if first[0] == "start_array" else [first]:
            if kind == "end_array":
                return
            self._value_start = self.read_chars
            yield self._nested(kind, 1) if kind in _OPENING else value

    def _nested(self, opening: str, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ijson.JSONError("values nested too deeply")
        items = []
        for kind, value in self.stream:
            if kind in _CLOSING:
                break
            items.append(self._nested(kind, depth + 1) if kind in _OPENING else value)
        return items if opening == "start_array" else dict(zip(items[::2], items[1::2]))


def read_section(trace: Trace, section: str, to_the_end: bool = False) -> Iterator[Any]:
    """The items of one top-level array, or the one value that is no array."""
    events, started, found = _Events(trace), False, False
    try:
        started = next(events.stream)[0] == "start_map"
        for kind, key in events.stream if started else ():
            for value in events.values() if kind == "map_key" else ():
                if key == section:
                    yield value
            found = found or key == section
            if found and not to_the_end:
                return
    except (ijson.JSONError, UnicodeError) as error:
        if started:
            why = str(error).partition("\n")[0]
            raise TraceError(f"{trace.name} is truncated or damaged: {why}") from None
    if not found:
        why = f'it has no "{section}" section' if started else "it is not a JSON object"
        raise TraceError(
            f"{trace.name} is not a wherry trace: {why if events.read_chars else 'it is empty'}"
        )
