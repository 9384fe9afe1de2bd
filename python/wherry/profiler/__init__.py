"""Where the time goes, and who holds the memory. See docs/profiler.md."""

import importlib
from typing import TYPE_CHECKING

from wherry._aliases import submodules
from wherry.profiler.annotation import RecordEvent, TracerEventType, timed_batches

if TYPE_CHECKING:
    from wherry.profiler.profiler import Profiler, ProfilerTarget, export_chrome_tracing
    from wherry.profiler.result import ProfilerResult, load_profiler_result
    from wherry.profiler.rows import Growth, Row, Rows
    from wherry.profiler.scheduler import ProfilerState, make_scheduler
    from wherry.profiler.summary import SortedKeys, SummaryView
    from wherry.profiler.torch_names import (
        ProfilerActivity,
        profile,
        schedule,
        tensorboard_trace_handler,
    )
    from wherry.profiler.trace_file import TraceError
else:

    def __getattr__(name):
        """Every DataLoader times its batches, and should not pay for the readers of traces."""
        homes = ("scheduler", "profiler", "torch_names", "result", "rows", "summary", "trace_file")
        for home in homes if name in __all__ else ():
            if hasattr(module := importlib.import_module(f"{__name__}.{home}"), name):
                return getattr(module, name)
        return submodules(__name__)(name)


record_function = RecordEvent

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "make_scheduler",
    "export_chrome_tracing",
    "RecordEvent",
    "TracerEventType",
    "timed_batches",
    "ProfilerResult",
    "load_profiler_result",
    "TraceError",
    "SortedKeys",
    "SummaryView",
    "Row",
    "Rows",
    "Growth",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "tensorboard_trace_handler",
]
