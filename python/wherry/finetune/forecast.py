"""`wherry plan`: what a job would take."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from wherry import _launch
from wherry.finetune import space, speed
from wherry.finetune.budget import Cost
from wherry.finetune.curves import load_tensorboard
from wherry.finetune.events import Listener
from wherry.finetune.job import Job
from wherry.finetune.output import check_claimable
from wherry.finetune.preparation import Prepared, prepared
from wherry.memory import format_size


@dataclass(frozen=True)
class Forecast:
    """The figures of a job; printing it gives the whole breakdown."""

    tokens: int
    steps: int
    peak_bytes: int
    budget_bytes: int
    disk_bytes: int
    step_seconds: float
    #: The steps and the evaluations; loading and saving come on top.
    seconds: float
    text: str

    def __str__(self) -> str:
        return self.text


def format_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.3g} seconds"


def _mean_seconds(rate: float, costs: dict[int, Cost], widths: Counter[int]) -> float:
    total = sum(count * speed.work(costs[width]) / rate for width, count in widths.items())
    return total / max(1, widths.total())


def _times(ready: Prepared) -> tuple[float, float]:
    job, work, fit, steps = ready.job, ready.work, ready.fit, ready.schedule.steps
    rate = speed.measure(ready)
    step = _mean_seconds(rate, fit.steps, work.widths)
    # Each epoch's last batch may be a small one.
    unused = len(ready.batches) - len(ready.dataset.train) / work.rows
    full_steps = steps - unused * (steps // len(ready.batches))
    held_out = len(ready.dataset.held_out) / max(1, work.eval_rows)
    evaluation = held_out * _mean_seconds(rate, fit.evaluations, work.eval_widths)
    evaluations = 2 + (max(0, steps - 1) // job.eval_every if job.eval_every else 0)
    return step, full_steps * step + evaluations * evaluation


def forecast(job: Job, listener: Listener) -> Forecast:
    if _launch.leads():
        check_claimable(Path(job.out))
    if job.tensorboard:
        load_tensorboard()
    with prepared(job, listener, None) as ready:
        needs = space.needs(ready)
        space.check(needs, job, listener)
        disk = sum(need.bytes for need in needs)
        parts = ", ".join(f"{need.purpose} {format_size(need.bytes)}" for need in needs)
        step_seconds, seconds = _times(ready)
        widest = max(ready.fit.steps)
        lines = [
            *ready.summary(),
            f"disk      {format_size(disk)}: {parts}",
            f"time      about {format_duration(seconds)}, {format_duration(step_seconds)} a step",
            "",
            f"The largest step, of {ready.work.rows} x {widest} tokens:",
            ready.fit.steps[widest].text,
            "",
            ready.dataset.describe(ready.tokenizer),
        ]
        return Forecast(
            tokens=ready.dataset.tokens,
            steps=ready.schedule.steps,
            peak_bytes=ready.peak_bytes,
            budget_bytes=ready.budget,
            disk_bytes=disk,
            step_seconds=step_seconds,
            seconds=seconds,
            text="\n".join(lines),
        )
