"""One pass over a trace's events, which gives all that the summary and the page show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from wherry.profiler import fields
from wherry.profiler.timeline import Timeline
from wherry.profiler.trace_file import Trace, read_section

K = TypeVar("K", bound=Hashable)
G = TypeVar("G", bound=Hashable)

STEP, USER, READER = "ProfilerStep", "UserDefined", "Dataloader"
PHASES = {"forward": "Forward", "backward": "Backward", "optimizer": "Optimization"}


@dataclass(slots=True)
class Times:
    """In nanoseconds. Recording an op in static mode adds time, and running it adds the call."""

    calls: int = 0
    total: int = 0
    longest: int = 0
    shortest: int = 0
    infer: int = 0
    kernel: int = 0
    flops: int = 0
    recomputed: int = 0

    @property
    def mean(self) -> float:
        return self.total / max(self.calls, 1)

    @property
    def gflops(self) -> float:
        return self.flops / self.kernel if self.kernel else 0.0

    def add_call(self, duration: int) -> None:
        if duration < self.shortest or not self.calls:
            self.shortest = duration
        if duration > self.longest:
            self.longest = duration
        self.calls += 1
        self.total += duration

    def merge(self, other: Times) -> None:
        if other.calls and (other.shortest < self.shortest or not self.calls):
            self.shortest = other.shortest
        self.longest = max(self.longest, other.longest)
        for name in ("calls", "total", "infer", "kernel", "flops", "recomputed"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


class OpKey(NamedTuple):
    thread: int
    name: str
    phase: str
    module: str
    inputs: str


class SpanKey(NamedTuple):
    thread: int
    name: str
    kind: str  # STEP, USER, READER, or the category of the engine's own work.

    @property
    def title(self) -> str:
        """Its row in the overview."""
        return self.kind if self.kind in (STEP, USER, READER) else f"{self.kind}: {self.name}"


def grouped(times: Mapping[K, Times], group_of: Callable[[K], G | None]) -> dict[G, Times]:
    """Merges the entries of each group, and leaves out those of none."""
    groups: dict[G, Times] = defaultdict(Times)
    for key, value in times.items():
        if (group := group_of(key)) is not None:
            groups[group].merge(value)
    return dict(groups)


def _covered(spans: Iterable[tuple[int, int]]) -> int:
    total = reach = 0
    for begin, end in sorted(spans):
        total += max(end - max(begin, reach), 0)
        reach = max(reach, end)
    return total


def _describe_inputs(args: Any) -> str:
    tensors = zip(args.get("Input type", ()), args.get("Input Dims", ()))
    return ", ".join(f"{dtype}{dims}" if dtype else "None" for dtype, dims in tensors)


class Analysis:
    def __init__(self, trace: Trace) -> None:
        self.ops: dict[OpKey, Times] = {}
        self.spans: dict[SpanKey, Times] = defaultdict(Times)
        self.steps: list[tuple[int, int]] = []  # Begin and end.
        self.memory = Timeline()
        self._extents: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._known_ops: dict[tuple[object, ...], Times] = {}
        for index, event in enumerate(read_section(trace, "traceEvents", to_the_end=True)):
            try:
                self._add(event)
            except fields.MALFORMED as error:
                raise fields.malformed(trace, "traceEvents", index, error) from None
        # For each title, the time during which any was open.
        self.covered = {kind: _covered(spans) for kind, spans in self._extents.items()}
        self._extents.clear()
        self._known_ops.clear()

    def _add(self, event: Any) -> None:
        if event["ph"] == "X":
            category = event["cat"]
            if category == "cpu_op":
                self._add_op(event, event["args"])
            elif category not in ("cpu_infer", "cpu_kernel"):
                self._add_span(event, fields.text(category), fields.text(event["name"]))
        elif event["ph"] == "i" and event["name"] in ("[memory]", "[resident]", "[role]"):
            self.memory.add(event["name"], fields.nanoseconds(event["ts"]), event["args"])

    def _add_op(self, event: Any, args: Any) -> None:
        get = args.get
        where = (event["tid"], event["name"], args["Phase"], get("Module", ""))
        known = (*where, *map(tuple, get("Input Dims", ())), *get("Input type", ()))
        times = self._known_ops.get(known)
        if times is None:
            thread, name, phase, module = fields.count(where[0]), *map(fields.text, where[1:])
            if phase not in PHASES:
                raise ValueError(f"{phase!r:.40} is not a phase")
            key = OpKey(thread, name, PHASES[phase], module, _describe_inputs(args))
            times = self._known_ops[known] = self.ops.setdefault(key, Times())
        times.infer += fields.count(args["Infer ns"])
        if get("Deferred"):
            times.total += fields.nanoseconds(event["dur"])
            return
        times.add_call(fields.nanoseconds(event["dur"]))
        times.kernel += fields.count(args["Kernel ns"])
        times.flops += fields.count(get("Flops", 0))
        times.recomputed += bool(get("Recomputed"))

    def _add_span(self, event: Any, kind: str, name: str) -> None:
        begin, duration = fields.nanoseconds(event["ts"]), fields.nanoseconds(event["dur"])
        if kind == "user_annotation":
            kind = READER if event.get("args", {}).get("Type") == READER else USER
            if name.startswith("ProfilerStep#"):
                kind = name = STEP
                self.steps.append((begin, begin + duration))
        key = SpanKey(fields.count(event["tid"]), name, kind)
        self.spans[key].add_call(duration)
        self._extents[key.title].append((begin, begin + duration))
