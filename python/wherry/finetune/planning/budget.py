"""Fits a job into its budget, before any weight is read."""

from __future__ import annotations

import mmap
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import wherry
from wherry.finetune.data import Batch, Batches
from wherry.finetune.options import Options
from wherry.memory import format_size

if TYPE_CHECKING:
    from wherry.jit import Plan

MIB = 1 << 20
# The rest is left to other programs, and to the page cache.
FREE_MEMORY_SHARE = 0.8
# What the process gains between planning and its last step: logs, the progress bar, and the
# blocks that loading and saving pass through.
RUNNING_BYTES = 4 * MIB
# This many batches show which widths occur, and how often.
SURVEYED_STEPS = 4096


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


class Workload:
    """How many of the first `steps` batches have each width, and what a width costs."""

    def __init__(self, batches: Batches, steps: int, rows: int) -> None:
        self.rows = rows
        self.widths: Counter[int] = batches.widths(min(steps, SURVEYED_STEPS))
        if steps > SURVEYED_STEPS:
            self.widths[batches.width] += 0
        self.costs: dict[int, Cost] = {}

    def check(self, plan: Callable[[Batch], Plan], most: int | None = None) -> None:
        for width in sorted(self.widths, reverse=True)[:most]:
            blank = np.zeros((self.rows, width), np.int64)
            self.costs[width] = Cost.of(plan(Batch(blank, blank, blank[:, 0])))


def choose_budget(memory: str | int | None, ranks_here: int) -> int:
    if memory is not None:
        return wherry.memory.parse_size(memory)
    free = int(FREE_MEMORY_SHARE / ranks_here * wherry.memory.available())
    return (wherry.memory.resident() + free) // MIB * MIB


def as_when_running() -> mmap.mmap:
    """The planner sees what is resident, so this makes the process as large as it will become."""
    return mmap.mmap(-1, RUNNING_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def refusal(job: Options, budget: int, minimum: int, reason: str) -> wherry.BudgetError:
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
