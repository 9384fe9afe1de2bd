"""Where the time goes, and who holds the memory. See docs/profiler.md."""

from wherry.profiler.annotation import RecordEvent, TracerEventType, timed_batches
from wherry.profiler.profiler import Profiler, ProfilerTarget, export_chrome_tracing
from wherry.profiler.result import ProfilerResult, load_profiler_result
from wherry.profiler.rows import Growth, Row, Rows
from wherry.profiler.scheduler import ProfilerState, make_scheduler
from wherry.profiler.summary import SortedKeys, SummaryView
from wherry.profiler.torch_names import ProfilerActivity, profile, schedule
from wherry.profiler.trace_file import TraceError

record_function, tensorboard_trace_handler = RecordEvent, export_chrome_tracing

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
