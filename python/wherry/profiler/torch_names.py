"""The profiler under the names of `torch.profiler`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

from wherry.profiler.profiler import Profiler, export_chrome_tracing
from wherry.profiler.scheduler import Scheduler, make_scheduler
from wherry.profiler.trace_file import PathLike

_ORDERS = {
    **dict.fromkeys((None, "cpu_time_total", "self_cpu_time_total"), "total"),
    "cpu_time": "avg",
    "count": "calls",
}

tensorboard_trace_handler = export_chrome_tracing


class ProfilerActivity(Enum):
    CPU, CUDA, XPU = range(3)


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    return make_scheduler(
        closed=wait, ready=warmup, record=active, repeat=repeat, skip_first=skip_first
    )


class _Averages(NamedTuple):
    profiler: Profiler
    view: str

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        if sort_by not in _ORDERS:
            raise NotImplementedError(f"table: cannot sort by {sort_by!r}; for memory, see peak()")
        limit = None if row_limit < 0 else row_limit
        return self.profiler.summary(_ORDERS[sort_by], views=[self.view, "user"], row_limit=limit)


class profile(Profiler):
    """Records the CPU, whatever the `activities`, and always with each op's module and line."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Scheduler | None = None,
        on_trace_ready: Callable[[Profiler], object] | None = None,
        with_stack: bool = False,
        with_modules: bool = False,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_flops: bool = False,
    ) -> None:
        super().__init__(
            scheduler=schedule,
            on_trace_ready=on_trace_ready,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_flops=with_flops,
        )

    def key_averages(self, group_by_input_shape: bool = False) -> _Averages:
        return _Averages(self, "shape" if group_by_input_shape else "operator")

    def export_chrome_trace(self, path: PathLike) -> None:
        self.export(path)
