"""Fits a job into its budget, before any weight is read."""

from __future__ import annotations

import contextlib
import gc
import mmap
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import wherry
from wherry.distributed.process_group import is_initialized, member
from wherry.finetune.job import Job
from wherry.finetune.rank_trainer import RankTrainer
from wherry.finetune.trainer import Trainer
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.loading import outline
from wherry.models.lora import attach_lora
from wherry.models.source import Source

if TYPE_CHECKING:
    from wherry.jit import Plan

MIB = 1 << 20
# The rest is left to other programs, and to the page cache.
FREE_MEMORY_SHARE = 0.8
# What the process gains between planning and its last step: logs, the progress bar, and the
# blocks that loading and saving pass through.
RUNNING_BYTES = 4 * MIB


@dataclass(frozen=True)
class Workload:
    """The shapes that a job will run: how many batches of `rows` examples have each width."""

    rows: int
    widths: Counter[int]
    eval_rows: int
    eval_widths: Counter[int]
    lr: float


@dataclass(frozen=True)
class Cost:
    """A plan's figures. Keeping the plan itself would pin megabytes for each width."""

    peak_bytes: int
    disk_bytes: int
    flops: float
    bytes_moved: float
    disk_traffic: int
    text: str

    @staticmethod
    def of(plan: Plan) -> Cost:
        traffic = plan.read_bytes + plan.written_bytes
        return Cost(
            plan.peak_bytes, plan.disk_bytes, plan.flops, plan.bytes_moved, traffic, str(plan)
        )


@dataclass(frozen=True)
class Fit:
    trainer: Trainer
    on_disk: bool
    #: What a step costs at each width, and an evaluation.
    steps: dict[int, Cost]
    evaluations: dict[int, Cost]

    @property
    def peak_bytes(self) -> int:
        return max(cost.peak_bytes for cost in (*self.steps.values(), *self.evaluations.values()))

    @property
    def disk_bytes(self) -> int:
        return max(cost.disk_bytes for cost in (*self.steps.values(), *self.evaluations.values()))


def choose_budget(job: Job) -> int:
    if job.memory is not None:
        return wherry.memory.parse_size(job.memory)
    share = FREE_MEMORY_SHARE / (member().local_size if is_initialized() else 1)
    budget = wherry.memory.resident() + int(share * wherry.memory.available())
    return budget // MIB * MIB


def make_trainer(
    job: Job, build: Callable[[], LanguageModel], budget: int, on_disk: bool
) -> Trainer:
    place = wherry.disk(os.fspath(job.offload or "")) if on_disk else contextlib.nullcontext()
    with place:
        model = build()
        if job.lora:
            attach_lora(model, job.lora, job.lora_alpha, job.lora_targets)
    kind = RankTrainer if is_initialized() else Trainer
    return kind(model, job, budget, offload=on_disk)


def _try(job: Job, source: Source, work: Workload, budget: int, on_disk: bool) -> Fit:
    def build() -> LanguageModel:
        return outline(source, dtype="auto" if job.lora else wherry.float32, dropout=job.dropout)

    trainer = make_trainer(job, build, budget, on_disk)

    def step(width: int) -> Cost:
        return Cost.of(trainer.plan_step(work.rows, width, work.lr))

    def evaluation(width: int) -> Cost:
        return Cost.of(trainer.plan_evaluation(work.eval_rows, width))

    # The planner sees what is resident, so the process is made as large as it will become.
    with mmap.mmap(-1, RUNNING_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        # The widest goes first, so that a refusal names the true minimum; and last, so that its
        # peak counts the memory of the other plans.
        steps = {width: step(width) for width in sorted(work.widths, reverse=True)}
        evaluations = {width: evaluation(width) for width in sorted(work.eval_widths, reverse=True)}
        steps[max(steps)] = step(max(steps))
    return Fit(trainer, on_disk, steps, evaluations)


def _refusal(job: Job, budget: int, minimum: int, reason: str) -> wherry.BudgetError:
    minimum = -(-minimum // MIB) * MIB
    ways = [f"--memory {minimum // MIB}MiB"]
    if job.offload is None:
        ways.append("--offload DIR, to keep parameters and optimizer state on disk")
    if job.lora is None:
        ways.append("--lora 16, to train adapters only")
    if job.lora is None and job.optimizer == "adamw":
        ways.append("--optimizer adamw8bit, for a quarter of the optimizer state")
    if job.batch > 1:
        ways.append("a smaller --batch, with --accumulate to make up for it")
    ways.append("a smaller --length")
    origin = "" if job.memory is not None else ", chosen from the memory that is free"
    error = wherry.BudgetError(
        f"this job needs at least {format_size(minimum)}, and the budget is "
        f"{format_size(budget)}{origin}.\n{reason}\n  Try one of:\n    " + "\n    ".join(ways)
    )
    error.minimum_bytes = minimum
    return error


def fit(job: Job, source: Source, work: Workload, budget: int, used: int) -> Fit:
    """Plans every shape of the job. Parameters go to disk only if they do not fit in memory.

    `used` is the peak that reading the data has already caused.
    """
    minimum, reason = 0, ""
    for on_disk in (False, True) if job.offload is not None else (False,):
        try:
            found = _try(job, source, work, budget, on_disk)
        except wherry.BudgetError as error:
            minimum = error.minimum_bytes
            reason = "\n".join(str(error).splitlines()[1:2])
        else:
            if used <= budget:
                return found
            break
        gc.collect()
    if used > max(minimum, budget):
        reason = f"  the interpreter and the tokenizer took {format_size(used)} to read the data"
    raise _refusal(job, budget, max(minimum, used + RUNNING_BYTES), reason)
