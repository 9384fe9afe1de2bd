"""The sections of a trace, each read when it is first asked for."""

from __future__ import annotations

from functools import cached_property

from wherry.memory import format_size
from wherry.profiler import fields
from wherry.profiler.analysis import Analysis
from wherry.profiler.rows import Growth, Rows
from wherry.profiler.trace_file import Trace


class Sections:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    @cached_property
    def header(self) -> fields.Header:
        return fields.read_header(self.trace)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.trace)

    @cached_property
    def peak_rows(self) -> Rows:
        return Rows(fields.read_all(self.trace, "wherryPeak", fields.peak_row))

    @cached_property
    def growth_rows(self) -> list[Growth]:
        growth = fields.read_all(self.trace, "wherryGrowth", fields.growth)
        return sorted(growth, key=lambda row: (-row.bytes, row.source, row.op))

    def warning(self) -> str:
        """Says so if events were dropped."""
        header = self.header
        if not header.dropped_events:
            return ""
        return (
            f"{header.dropped_events:,} events were dropped: the buffers "
            f"({format_size(header.buffer_bytes)}) were full after "
            f"{header.complete_until_ns / 1e9:.3f} s of {header.duration_ns / 1e9:.3f} s. "
            "The peak and the growth cover the whole run; all else, the time until then. "
            "Use a scheduler, or raise buffer_size."
        )
