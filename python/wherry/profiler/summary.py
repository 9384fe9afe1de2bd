"""A profile as tables of text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

from wherry.memory import format_size
from wherry.profiler.analysis import PHASES, READER, STEP, USER, OpKey, Times, grouped
from wherry.profiler.sections import Sections
from wherry.profiler.text import table

E = TypeVar("E", bound=Enum)
_UNITS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}


class SortedKeys(Enum):
    """The largest comes first, except with CPUMin."""

    CPUTotal = "total"
    CPUAvg = "avg"
    CPUMax = "max"
    CPUMin = "min"
    Calls = "calls"


class SummaryView(Enum):
    OverView = "overview"
    ModelView = "model"
    OperatorView = "operator"
    OperatorDetailView = "shape"
    ModuleView = "module"
    UDFView = "user"
    MemoryView = "memory"


_ORDERS: dict[SortedKeys, Callable[[Times], float]] = {
    SortedKeys.CPUTotal: lambda times: -times.total,
    SortedKeys.CPUAvg: lambda times: -times.mean,
    SortedKeys.CPUMax: lambda times: -times.longest,
    SortedKeys.CPUMin: lambda times: times.shortest,
    SortedKeys.Calls: lambda times: -times.calls,
}


def _choice(kind: type[E], given: E | str, argument: str) -> E:
    try:
        return kind(given)
    except ValueError:
        names = ", ".join(repr(member.value) for member in kind)
        raise ValueError(
            f"summary: {argument} takes a {kind.__name__} or one of {names}, not {given!r}"
        ) from None


@dataclass
class _Tables:
    result: Sections
    order: Callable[[Times], float]
    unit: str
    by_thread: bool
    detail: bool
    limit: int | None

    def time(self, nanoseconds: float) -> str:
        return f"{nanoseconds / _UNITS[self.unit]:.{0 if self.unit == 'ns' else 3}f}"

    def share(self, nanoseconds: float) -> str:
        return f"{nanoseconds / max(self.result.header.complete_until_ns, 1):.1%}"

    def cut(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
        shown = rows[: self.limit]
        more = f"\n({len(rows) - len(shown):,} more rows)" if len(shown) < len(rows) else ""
        return table(columns, shown) + more

    def timings(self, columns: Sequence[str], groups: Mapping[tuple[str, ...], Times]) -> str:
        def cells(t: Times) -> list[object]:
            spread = map(self.time, (t.total, t.mean, t.longest, t.shortest))
            parts = [
                self.time(part) if part and self.detail else "" for part in (t.infer, t.kernel)
            ]
            speed = f"{t.gflops:.2f}" if t.flops else ""
            return [t.calls, *spread, self.share(t.total), *parts, speed, t.recomputed or ""]

        titles = [
            "calls",
            "total",
            "avg",
            "max",
            "min",
            "share",
            "infer",
            "kernel",
            "GFLOP/s",
            "recomputed",
        ]
        ranked = sorted(groups.items(), key=lambda item: (self.order(item[1]), item[0]))
        return self.cut(
            [*columns[:2], *(f">{title}" for title in titles), *columns[2:]],
            [[*key[:2], *cells(times), *key[2:]] for key, times in ranked],
        )

    def thread(self, number: int) -> str:
        return str(number) if self.by_thread else ""

    def ops(self, columns: Sequence[str], key_of: Callable[[OpKey], tuple[str, ...]]) -> str:
        groups = grouped(self.result.analysis.ops, lambda op: (self.thread(op.thread), *key_of(op)))
        return self.timings(("thread", *columns), groups)

    def totals(self, title: str, rows: Iterable[tuple[str, object, int]]) -> str:
        steps = max(len(self.result.analysis.steps), 1)
        return table(
            (title, ">calls", ">total", ">per step", ">share"),
            [(n, calls, self.time(t), self.time(t / steps), self.share(t)) for n, calls, t in rows],
        )

    def overview(self) -> str:
        analysis = self.result.analysis
        ops = grouped(analysis.ops, lambda op: "").get("", Times())
        spans = grouped(analysis.spans, lambda span: span.title)
        rows: list[tuple[str, object, int]] = [
            (title, spans[title].calls, time)
            for title, time in sorted(analysis.covered.items(), key=lambda i: (i[0] != STEP, i[0]))
        ]
        rows[1:1] = [
            ("Operator", ops.calls, ops.total),
            ("  shape inference", "", ops.infer),
            ("  kernels", "", ops.kernel),
        ]
        return self.totals("event", rows)

    def model(self) -> str:
        analysis = self.result.analysis
        parts = grouped(analysis.spans, lambda span: READER if span.kind == READER else None)
        parts |= grouped(analysis.ops, lambda op: op.phase)
        rows: list[tuple[str, object, int]] = [
            (name, parts[name].calls, parts[name].total)
            for name in (READER, *PHASES.values())
            if name in parts
        ]
        other = self.result.header.complete_until_ns - sum(row[2] for row in rows)
        return self.totals("phase", [*rows, ("Others", "", max(other, 0))])

    def operator(self) -> str:
        return self.ops(["op"], lambda op: (op.name,))

    def shape(self) -> str:
        if not self.result.header.record_shapes:
            return "(not recorded: pass record_shapes=True)"
        return self.ops(["op", "inputs"], lambda op: (op.name, op.inputs))

    def module(self) -> str:
        return self.ops(["module"], lambda op: (op.module or "(none)",))

    def user(self) -> str:
        groups: dict[tuple[str, ...], Times] = grouped(
            self.result.analysis.spans,
            lambda s: (self.thread(s.thread), s.name) if s.kind in (USER, READER) else None,
        )
        return self.timings(("thread", "name"), groups)

    def memory(self) -> str:
        result, header = self.result, self.result.header
        if not header.profile_memory:
            return "(not recorded: pass profile_memory=True)"
        peaks = (
            f"peaks: allocated {format_size(header.allocated_peak_bytes)}, "
            f"reserved {format_size(header.reserved_peak_bytes)}, "
            f"resident {format_size(header.resident_peak_bytes)}"
        )
        if header.budget_bytes:
            peaks += f"; budget {format_size(header.budget_bytes)}"
        ranked = sorted(result.analysis.memory.by_op().items(), key=lambda item: -item[1][1])
        traffic = self.cut(
            ("made by", ">allocations", ">size", ">releases", ">size"),
            [
                (op or "(no op)", made, format_size(size), freed, format_size(freed_size))
                for op, (made, size, freed, freed_size) in ranked
            ],
        )
        growth = "\n".join(f"grows by {growth}" for growth in result.growth_rows[: self.limit])
        parts = (peaks, result.peak_rows.group("role").table(), growth, traffic)
        return "\n\n".join(filter(None, parts))


_TITLES = {
    SummaryView.OverView: "Overview",
    SummaryView.ModelView: "Model phases",
    SummaryView.OperatorView: "Operators",
    SummaryView.OperatorDetailView: "Operators by input shape",
    SummaryView.ModuleView: "Operators by module",
    SummaryView.UDFView: "User-defined events",
    SummaryView.MemoryView: "Memory",
}


def summarize(
    result: Sections,
    sorted_by: SortedKeys | str,
    op_detail: bool,
    thread_sep: bool,
    time_unit: str,
    views: SummaryView | str | Iterable[SummaryView | str] | None,
    row_limit: int | None,
) -> str:
    if time_unit not in _UNITS:
        raise ValueError(f"summary: time_unit is one of {', '.join(_UNITS)}, not {time_unit!r}")
    if row_limit is not None and row_limit < 1:
        raise ValueError(f"summary: row_limit must be positive or None, not {row_limit}")
    order = _ORDERS[_choice(SortedKeys, sorted_by, "sorted_by")]
    given = [views] if isinstance(views, SummaryView | str) else views or SummaryView
    chosen = [_choice(SummaryView, view, "views") for view in given]
    tables = _Tables(result, order, time_unit, thread_sep, op_detail, row_limit)
    parts = [result.warning()]
    for view in chosen:
        unit = "" if view is SummaryView.MemoryView else f" (times in {time_unit})"
        parts.append(f"== {_TITLES[view]}{unit} ==\n{getattr(tables, view.value)()}")
    return "\n\n".join(filter(None, parts))
