"""`wherry plan`: what a job would take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from humanize import precisedelta

from wherry.finetune.events import Listener
from wherry.finetune.options import Options
from wherry.finetune.output.curves import load_tensorboard
from wherry.finetune.output.folder import check_claimable
from wherry.finetune.planning import space, speed
from wherry.finetune.planning.budget import Cost
from wherry.finetune.preparation import Prepared, make_trainer, own_part, prepared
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
    unit = "hours" if seconds >= 86400 else "minutes" if seconds >= 600 else "seconds"
    return precisedelta(seconds, unit, format="%.0f" if seconds >= 10 else "%.3f")


def _rate(ready: Prepared) -> float:
    """The `speed.work` that this machine does in a second."""
    job, whole = ready.options, ready.trainer
    if whole.model.lora is not None:
        job = replace(job, lora_targets=[n.rpartition(".")[2] for n in whole.model.lora.targets])
    task = type(whole.task)(job)
    trainer = make_trainer(
        task, lambda: speed.slice_of(whole.model), whole.ranks, ready.budget, whole.on_disk
    )
    batch = speed.typical_batch(ready.batches, trainer.model.config.vocab_size)
    work = speed.work(Cost.of(trainer.plan_step(batch)))
    return work / speed.seconds_a_step(trainer.model, lambda: trainer.step(batch, 1e-5))


def _times(ready: Prepared) -> tuple[float, float]:
    rate, steps, every = _rate(ready), ready.schedule.steps, ready.options.eval_every
    step = speed.mean_work(ready.steps) / rate
    # Each epoch's last batch may be a small one.
    unused = len(ready.batches) - len(ready.dataset.train) / ready.steps.rows
    full_steps = steps - unused * (steps // len(ready.batches))
    held_out = len(ready.dataset.held_out) / max(1, ready.evaluations.rows)
    evaluation = held_out * speed.mean_work(ready.evaluations) / rate
    evaluations = 2 + (max(0, steps - 1) // every if every else 0)
    return step, full_steps * step + evaluations * evaluation


def forecast(options: Options, listener: Listener) -> Forecast:
    with own_part(options, listener) as (job, listener, ranks):
        if ranks.leads:
            check_claimable(Path(job.out))
        if job.tensorboard:
            load_tensorboard()
        with prepared(job, listener, ranks, None) as ready:
            return _forecast(ready, listener)


def _forecast(ready: Prepared, listener: Listener) -> Forecast:
    needs = ready.disk_needs()
    space.check(needs, bool(ready.options.save_every), listener)
    disk = sum(need.bytes for need in needs)
    parts = ", ".join(f"{need.purpose} {format_size(need.bytes)}" for need in needs)
    step_seconds, seconds = _times(ready)
    widest = max(ready.steps.widths)
    lines = [
        *ready.summary(),
        f"disk      {format_size(disk)}: {parts}",
        f"time      about {format_duration(seconds)}, {format_duration(step_seconds)} a step",
        "",
        f"The largest step, of {ready.steps.rows} x {widest} tokens:",
        ready.steps.costs[widest].text,
        "",
        ready.dataset.describe(ready.tokenizer),
    ]
    figures = ready.dataset.tokens, ready.schedule.steps, ready.peak_bytes, ready.budget, disk
    return Forecast(*figures, step_seconds, seconds, "\n".join(lines))
