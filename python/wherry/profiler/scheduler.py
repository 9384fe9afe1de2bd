"""Which steps are recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from enum import Enum


class ProfilerState(Enum):
    CLOSED = 0
    READY = 1  # A step for warming up. Nothing is recorded.
    RECORD = 2
    RECORD_AND_RETURN = 3  # The last step of a recording.


Scheduler = Callable[[int], ProfilerState]


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    """Skips `skip_first` steps, then runs `repeat` cycles, or cycles without end if it is 0."""
    counts = {
        "closed": closed,
        "ready": ready,
        "record": record,
        "repeat": repeat,
        "skip_first": skip_first,
    }
    for name, count in counts.items():
        least = 1 if name == "record" else 0
        if operator.index(count) < least:
            raise ValueError(f"make_scheduler: {name} must be at least {least}, not {count}")
    period = closed + ready + record

    def state_of(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD if place < period - 1 else ProfilerState.RECORD_AND_RETURN

    return state_of


def as_scheduler(given: Scheduler | Sequence[int] | None) -> Scheduler:
    if given is None:
        return lambda step: ProfilerState.RECORD
    if callable(given):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(f"scheduler must be a function of the step or (first, end), not {given!r}")
    first, end = given
    if not 0 <= first < end:
        raise ValueError(f"scheduler=(first, end) needs 0 <= first < end, not {given!r}")
    ready = min(first, 1)
    return make_scheduler(closed=first - ready, ready=ready, record=end - first, repeat=1)
