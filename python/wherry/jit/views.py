"""Finds reads of a tensor after an overlapping write through another alias."""

import inspect
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from wherry import _C
from wherry.jit.recording import record


@dataclass(frozen=True)
class Hazard:
    """Three places, each as "file:line". `view` is empty if the aliases came in as arguments."""

    view: str
    write: str
    read: str

    def __str__(self) -> str:
        aliased = f"they became aliases at {self.view}" if self.view else "they came in as aliases"
        return f"{self.read} reads a tensor that {self.write} wrote through another; {aliased}"


class ViewHazardWarning(UserWarning):
    pass


class ViewHazardError(RuntimeError):
    def __init__(self, hazards: list[Hazard]) -> None:
        super().__init__(hazards)
        self.hazards = hazards

    def __str__(self) -> str:
        return "\n  ".join(["check_views found hazards:", *map(str, self.hazards)])


def last_line(function: Callable[..., Any]) -> str:
    """Where a function's result counts as being read."""
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    if code is None:
        return "the caller"
    return f"{code.co_filename}:{max(line or 0 for _, _, line in code.co_lines())}"


def hazards_of(recording: _C.Recording) -> list[Hazard]:
    return [Hazard(*places) for places in recording.hazards()]


def check_views(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Hazard]:
    """The hazards in `fn(*args, **kwargs)`. It records the call, and changes no tensor."""
    with closing(_C.Recording(0, b"", [], False, False, True)) as recording:
        record(recording, fn, args, kwargs, last_line(fn))
        return hazards_of(recording)
