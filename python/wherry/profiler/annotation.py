"""Spans that the user names."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import ContextDecorator
from enum import Enum
from typing import Self, TypeVar

from wherry._C import profiler_annotate, profiler_clock
from wherry.profiler.timer import StepTimer

T = TypeVar("T")


class TracerEventType(Enum):
    """A label in the trace. Time in `Dataloader` spans is also the reader cost."""

    UserDefined = ""
    PythonUserDefined = UserDefined
    Dataloader = "Dataloader"
    Forward = "Forward"
    Backward = "Backward"
    Optimization = "Optimization"


class RecordEvent(ContextDecorator):
    """Names a span of time: as a context manager, as a decorator, or with `begin` and `end`."""

    def __init__(
        self, name: str, event_type: TracerEventType = TracerEventType.UserDefined
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"RecordEvent: the name must be a str, not {type(name).__name__}")
        if not isinstance(event_type, TracerEventType):
            raise TypeError(f"RecordEvent: event_type must be a TracerEventType: {event_type!r}")
        # A lone surrogate, as from an undecodable file name, has no UTF-8 form.
        self.name = name if name.isascii() else name.encode(errors="backslashreplace").decode()
        self.event_type = event_type
        # A decorated function may call itself, or run on several threads.
        self._begins: dict[int, list[int]] = {}

    def begin(self) -> None:
        self._begins.setdefault(threading.get_ident(), []).append(profiler_clock())

    def end(self) -> None:
        thread = threading.get_ident()
        begins = self._begins.get(thread)
        if begins is None:
            raise RuntimeError(f"RecordEvent {self.name!r}: end() with no begin() on this thread")
        _record(self.name, self.event_type, begins.pop())
        if not begins:
            del self._begins[thread]

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()


def _record(name: str, event_type: TracerEventType, begin: int) -> None:
    end = profiler_clock()
    profiler_annotate(name, event_type.value, begin, end)
    if event_type is TracerEventType.Dataloader and StepTimer.running is not None:
        StepTimer.running.reader_ns += end - begin


def timed_batches(batches: Iterable[T]) -> Iterator[T]:
    """Gives the same batches, and counts the wait for each as reader cost."""
    begin = profiler_clock()
    for batch in batches:
        _record("Dataloader", TracerEventType.Dataloader, begin)
        yield batch
        del batch  # It must not stay alive while the next one is made.
        begin = profiler_clock()
