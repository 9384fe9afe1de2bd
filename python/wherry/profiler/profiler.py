"""The profiler: starts and stops recordings as its scheduler says."""

from __future__ import annotations

import datetime
import operator
import os
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from pathlib import Path
from typing import Self

from wherry import _C, _launch
from wherry.memory import parse_size
from wherry.profiler.result import ProfilerResult, Queries
from wherry.profiler.scheduler import ProfilerState, Scheduler, as_scheduler
from wherry.profiler.timer import StepTimer
from wherry.profiler.trace_file import PathLike, RecordedTrace

_SMALLEST_BUFFER = 64 << 10
_starting = threading.Lock()


class ProfilerTarget(Enum):
    CPU = 0


class Profiler(Queries):
    """Records ops, spans and memory on every thread. One may run at a time.

    `summary`, `peak`, `growth`, `export` and `report` speak of the last finished recording.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], object] | None = None,
        record_shapes: bool = True,
        profile_memory: bool = True,
        with_flops: bool = True,
        timer_only: bool = False,
        buffer_size: int | str = "128MiB",
    ) -> None:
        if targets is not None and set(targets) != {ProfilerTarget.CPU}:
            raise ValueError("Profiler: the only target is ProfilerTarget.CPU")
        if on_trace_ready is not None and not callable(on_trace_ready):
            raise TypeError("Profiler: on_trace_ready must be a function that takes the profiler")
        size = parse_size(buffer_size) if isinstance(buffer_size, str) else buffer_size
        if not _SMALLEST_BUFFER <= operator.index(size) < 2**63:
            raise ValueError(f"Profiler: buffer_size must be at least 64 KiB, not {buffer_size!r}")
        self.scheduler = as_scheduler(scheduler)
        self.on_trace_ready = on_trace_ready
        self.timer_only = timer_only
        self.step_num = 0
        self.current_state = ProfilerState.CLOSED
        self._options = (bool(record_shapes), bool(profile_memory), bool(with_flops), size)
        self._timer = StepTimer()
        self._recording = False
        self._result: ProfilerResult | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        with _starting:
            if StepTimer.running is not None:
                raise RuntimeError("a profiler is running already: stop it before starting another")
            self._result = None
            self.step_num = 0
            self._begin_step()
            self._timer = StepTimer.running = StepTimer()

    def stop(self) -> None:
        """Ends the recording under way, if any. Does nothing if the profiler has stopped."""
        if StepTimer.running is self._timer:
            StepTimer.running = None
            self.current_state = ProfilerState.CLOSED
            self._finish_recording(keep_empty=self._result is None)

    def step(self, num_samples: int | None = None) -> None:
        """Ends a training step, which handled `num_samples` samples, and begins the next."""
        if StepTimer.running is not self._timer:
            raise RuntimeError("Profiler.step: the profiler is not running; call start() first")
        if num_samples is not None and operator.index(num_samples) < 0:
            raise ValueError(f"Profiler.step: num_samples cannot be negative: {num_samples}")
        self._timer.end_step(num_samples)
        if self._recording:
            _C.profiler_step()
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._finish_recording()
        self.step_num += 1
        # on_trace_ready may have called stop().
        if StepTimer.running is self._timer:
            self._begin_step()
            self._timer.begin_step()

    def step_info(self, unit: str | None = None) -> str:
        """The mean reader cost, batch cost and speed of the steps since the last call."""
        return self._timer.take_recent(unit or "samples")

    @property
    def result(self) -> ProfilerResult:
        if self._result is not None:
            return self._result
        if self.timer_only:
            reason = "timer_only=True records nothing; use step_info()"
        elif self._recording:
            reason = "it is still recording; call stop(), or leave the `with` block, first"
        else:
            reason = "it was not started, or its scheduler has not come to a recorded step"
        raise RuntimeError(f"the profiler has no result: {reason}")

    def _timing(self) -> str:
        return self._timer.overall.describe("samples") if self.timer_only else ""

    def _begin_step(self) -> None:
        state = ProfilerState.CLOSED if self.timer_only else self.scheduler(self.step_num)
        if not isinstance(state, ProfilerState):
            raise TypeError(f"the scheduler must return a ProfilerState, not {state!r}")
        self.current_state = state
        if state in (ProfilerState.CLOSED, ProfilerState.READY):
            self._finish_recording()
        elif not self._recording:
            _C.profiler_start(*self._options, _launch.rank(), self.step_num)
            self._recording = True

    def _finish_recording(self, keep_empty: bool = True) -> None:
        if not self._recording:
            return
        self._recording = False
        recording = _C.profiler_stop()
        # A loop's last step() may begin a recording, which must not replace the real one.
        if keep_empty or not recording.is_empty:
            self._result = ProfilerResult(RecordedTrace(recording))
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)


def export_chrome_tracing(
    dir_name: PathLike, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording to a new file in the folder."""
    folder = Path(dir_name).absolute()
    folder.mkdir(parents=True, exist_ok=True)

    def export(profiler: Profiler) -> None:
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        time = datetime.datetime.now().strftime("%Y%m%d_%H%M%S_%f")
        profiler.export(folder / f"{worker}_{time}.trace.json{'.gz' if use_gzip else ''}")

    return export
