"""The cost of steps and of waiting for their data, which needs no recording."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from wherry._C import profiler_clock


@dataclass
class _Totals:
    steps: int = 0
    batch_ns: int = 0
    reader_ns: int = 0
    samples: int | None = None

    def add(self, batch_ns: int, reader_ns: int, samples: int | None) -> None:
        self.steps += 1
        self.batch_ns += batch_ns
        self.reader_ns += reader_ns
        if samples is not None:
            self.samples = (self.samples or 0) + samples

    def describe(self, unit: str) -> str:
        if self.steps == 0:
            return ""
        count, unit = (self.steps, "steps") if self.samples is None else (self.samples, unit)
        return (
            f"reader_cost: {self.reader_ns / self.steps / 1e9:.5f} s "
            f"batch_cost: {self.batch_ns / self.steps / 1e9:.5f} s "
            f"ips: {count / max(self.batch_ns, 1) * 1e9:.3f} {unit}/s"
        )


class StepTimer:
    running: ClassVar[StepTimer | None] = None  # That of the one profiler that may run.

    def __init__(self) -> None:
        self.reader_ns = 0  # Of the step under way.
        self.overall = _Totals()
        self._recent = _Totals()
        self._begin = profiler_clock()

    def begin_step(self) -> None:
        self._begin = profiler_clock()

    def end_step(self, samples: int | None) -> None:
        batch_ns = profiler_clock() - self._begin
        for totals in (self.overall, self._recent):
            totals.add(batch_ns, self.reader_ns, samples)
        self.reader_ns = 0

    def take_recent(self, unit: str) -> str:
        recent, self._recent = self._recent, _Totals()
        return recent.describe(unit)
