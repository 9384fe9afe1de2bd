"""A finished recording. In memory or in a file, it is read as the same stream of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from wherry.profiler.page import page
from wherry.profiler.rows import Growth, Rows
from wherry.profiler.sections import Sections
from wherry.profiler.summary import SortedKeys, SummaryView, summarize
from wherry.profiler.trace_file import (
    MAX_TRACE_BYTES,
    PathLike,
    TraceFile,
    read_section,
    write_text,
)


class Queries:
    """What a profiler and a loaded trace both answer."""

    @property
    def result(self) -> ProfilerResult:
        raise NotImplementedError

    def _timing(self) -> str:
        """What stands for the summary where only steps were timed."""
        return ""

    def summary(
        self,
        sorted_by: SortedKeys | str = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | str | Iterable[SummaryView | str] | None = None,
        row_limit: int | None = 100,
    ) -> str:
        """Tables to print. `op_detail` splits ops' time into inference and kernels."""
        return self._timing() or summarize(
            self.result, sorted_by, op_detail, thread_sep, time_unit, views, row_limit
        )

    def peak(self, group_by: str | None = None) -> Rows:
        """Who held memory when tensors took the most, by "module", "role", "op" or "line"."""
        rows = Rows(self._with_memory("peak").peak_rows)
        return rows if group_by is None else rows.group(group_by)

    def growth(self) -> list[Growth]:
        """What kept growing from one `step()` to the next, the largest first."""
        return list(self._with_memory("growth").growth_rows)

    @property
    def dropped_events(self) -> int:
        return self.result.header.dropped_events

    def events(self) -> Iterator[dict[str, Any]]:
        """The trace's events, one at a time."""
        return read_section(self.result.trace, "traceEvents")

    def export(self, path: PathLike, format: str = "json") -> None:
        """Writes a Chrome trace, gzipped if the name ends with .gz."""
        if format != "json":
            raise ValueError(f'export: the only format is "json", not {format!r}')
        write_text(path, self.result.trace.text())

    def report(self, path: PathLike) -> None:
        """Writes an HTML page that needs no other file and no network."""
        write_text(path, page(self.result))

    def _with_memory(self, query: str) -> ProfilerResult:
        if not self.result.header.profile_memory:
            raise RuntimeError(f"{query}: memory was not recorded; pass profile_memory=True")
        return self.result


class ProfilerResult(Queries, Sections):
    @property
    def result(self) -> ProfilerResult:
        return self


def load_profiler_result(path: PathLike, max_bytes: int = MAX_TRACE_BYTES) -> ProfilerResult:
    """Reads and checks a whole trace. Raises TraceError, a ValueError, if it cannot be used."""
    result = ProfilerResult(TraceFile(path, max_bytes))
    for section in ("header", "peak_rows", "growth_rows", "analysis"):
        getattr(result, section)
    return result
