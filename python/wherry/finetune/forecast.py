"""`wherry plan`: what a job would take, and which options would make that less."""

from __future__ import annotations

import copy
import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import wherry
from wherry.finetune.events import Listener, format_duration
from wherry.finetune.fitting import Fit, divisible, memory_remedies, placed
from wherry.finetune.options import Options
from wherry.finetune.output.curves import load_tensorboard
from wherry.finetune.output.folder import check_claimable
from wherry.finetune.planning import remedies, space, speed
from wherry.finetune.planning.budget import refusal
from wherry.finetune.planning.remedies import Remedy
from wherry.finetune.planning.sizes import Cost
from wherry.finetune.preparation import Prepared, own_part, prepared
from wherry.finetune.training.ranks import Ranks
from wherry.finetune.training.trainer import Trainer
from wherry.memory import format_size

SLOW_SECONDS = 600
# A remedy that saves less than this share is not worth a line.
NOTABLE_SHARE = 0.05
_UNLIMITED = 1 << 50
_HOLDERS = {
    "parameter": "weights",
    "buffer": "weights",
    "gradient": "gradients",
    "optimizer state": "optimizer state",
    "not tensors": "the program itself",
}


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


def _rate(ready: Prepared, fit: Fit) -> float:
    """The work that this machine does in a second, at the job's precision."""
    whole = fit.trainer
    probe = speed.Probe(whole.task.options)
    model = placed(lambda: speed.slice_of(whole.model), fit.offload)
    step = speed.typical_step(whole.sizes.trees, whole.model.shares_prefixes)
    trainer = Trainer(model, probe, whole.sizes.trees, Ranks(), ready.budget, fit.offload)
    work = Cost.of(trainer.plan(step.parts[0].shape)).work
    return work / speed.seconds_a_step(model, lambda: trainer.step(step, 1e-5))


def _work(fit: Fit, steps: int) -> float:
    evaluations = 2 + max(0, steps - 1) // fit.recipe.evaluation_interval(steps)
    evaluation = len(fit.evaluator.sizes.trees) * fit.evaluator.sizes.mean_work()
    return steps * fit.trainer.mean_work() + evaluations * evaluation


def _changed(ready: Prepared, remedy: Remedy) -> Prepared:
    task = copy.copy(ready.task)
    task.options = replace(ready.options, **remedy.changes)
    gc.collect()
    return replace(ready, task=task)


def _refusal_with_savings(ready: Prepared, error: wherry.BudgetError) -> wherry.BudgetError:
    ways = []
    for remedy in memory_remedies(ready.task, ready.source):
        try:
            # No job fits in this, so the refusal names the least that it needs.
            replace(_changed(ready, remedy), budget=1 << 20).fit()
        except wherry.BudgetError as other:
            least, saved = other.minimum_bytes, error.minimum_bytes - other.minimum_bytes
            if saved > NOTABLE_SHARE * error.minimum_bytes or least <= ready.budget:
                fits = ", and fits" if least <= ready.budget else ""
                ways.append(
                    f"{remedy}: saves {format_size(saved)}, needs {format_size(least)}{fits}"
                )
        except ValueError:
            continue  # It does not suit this model.
        except OSError:
            ways.append(str(remedy))  # The current folder is not one to offload to.
    reason = str(error).splitlines()[1]
    ways.append("a smaller --length")
    return refusal(ready.options, ready.budget, error.minimum_bytes, reason, ways)


def _faster(ready: Prepared, fit: Fit, rate: float, seconds: float) -> Iterator[tuple[str, float]]:
    """Flags, each with the seconds that the job would take with them."""
    job, steps, epoch = ready.options, fit.recipe.asked.steps, fit.recipe.epoch
    if steps > epoch:
        yield "--epochs 1, to see each example once", _work(fit, epoch) / rate
    for remedy in remedies.for_time(job, divisible(ready.task)):
        with suppress(ValueError, wherry.BudgetError):
            yield str(remedy), _work(_changed(ready, remedy).fit(), steps) / rate
    roomy = replace(ready, budget=_UNLIMITED).fit()
    needed = -(-roomy.peak_bytes >> 20)
    if roomy.peak_bytes <= wherry.memory.resident() + wherry.memory.available():
        effect = "is computed twice" if fit.offload is None else "goes to disk"
        yield f"--memory {needed}MiB, so that nothing {effect}", _work(roomy, steps) / rate
    if job.precision != "int16" and wherry.amp.has_fast_int16():
        remedy = Remedy(
            "--precision int16", "to multiply in 16-bit integers", {"precision": "int16"}
        )
        other = _changed(ready, remedy)
        yield str(remedy), seconds * rate / _rate(other, other.fit())


def _holders(fit: Fit) -> str:
    held: Counter[str] = Counter()
    for row in fit.trainer.plan(fit.trainer.sizes.trees.largest).peak():
        held[_HOLDERS.get(row.role, "activations")] += row.bytes
    return ", ".join(f"{name} {format_size(size)}" for name, size in held.most_common())


def _forecast(ready: Prepared, fit: Fit, listener: Listener) -> Forecast:
    job, needs = ready.options, ready.disk_needs(fit)
    space.check(needs, bool(job.save_every), listener)
    for note in ready.notes(fit):
        listener.note(note)
    disk = sum(need.bytes for need in needs)
    parts = ", ".join(f"{need.purpose} {format_size(need.bytes)}" for need in needs)
    plan = fit.trainer.plan(fit.trainer.sizes.trees.largest)
    redone = plan.recomputed_flops / max(1, plan.flops - plan.recomputed_flops)
    lines = [*ready.summary(fit), f"          {_holders(fit)}"]
    if redone >= NOTABLE_SHARE:
        lines.append(f"          to fit, the largest step computes {redone:.0%} of its work twice")
    if plan.disk_bytes:
        traffic = map(format_size, (plan.read_bytes, plan.written_bytes))
        lines.append(
            "          the largest step reads {} from disk, and writes {}".format(*traffic)
        )
    del plan
    rate, steps = _rate(ready, fit), fit.recipe.asked.steps
    step_seconds = fit.trainer.mean_work() / rate
    if job.seconds is not None:
        steps = max(1, min(steps, int(job.seconds / step_seconds)))
    seconds = min(_work(fit, steps) / rate, job.seconds or float("inf"))
    lines += [
        f"disk      {format_size(disk)}: {parts}",
        f"time      about {format_duration(seconds)}: {steps:,} steps of "
        f"{format_duration(step_seconds)}",
    ]
    if seconds >= SLOW_SECONDS and job.seconds is None and ready.ranks.size == 1:
        ways = sorted(_faster(ready, fit, rate, seconds), key=lambda way: way[1])
        lines.append("faster    --time DURATION, to train for as long as you have")
        lines += [
            f"          {way}: saves about {format_duration(seconds - less)}"
            for way, less in ways
            if less < (1 - NOTABLE_SHARE) * seconds
        ]
    lines += ["", ready.dataset.describe(ready.tokenizer)]
    figures = ready.dataset.tokens, steps, ready.peak_bytes(fit), ready.budget, disk
    return Forecast(*figures, step_seconds, seconds, "\n".join(lines))


def forecast(options: Options, listener: Listener) -> Forecast:
    with own_part(options, listener) as (job, listener, ranks):
        if ranks.leads:
            check_claimable(Path(job.out))
        if job.tensorboard:
            load_tensorboard()
        with prepared(job, listener, ranks, None) as ready:
            try:
                fit = ready.fit(ready.untrained_rows())
            except wherry.BudgetError as error:
                raise _refusal_with_savings(ready, error.with_traceback(None)) from None
            return _forecast(ready, fit, listener)
