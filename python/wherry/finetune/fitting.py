"""Builds a job's model and steps, and fits them into the budget. Reads no weight."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import wherry
from wherry.finetune.data import Batches, Dataset, Split, Trees
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.planning import budget as budgets
from wherry.finetune.planning import remedies
from wherry.finetune.planning.recipe import Recipe
from wherry.finetune.planning.sizes import Cost
from wherry.finetune.tasks.base import Task
from wherry.finetune.training.evaluator import Evaluator
from wherry.finetune.training.ranks import Ranks
from wherry.finetune.training.trainer import Trainer
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.lora import attach_lora
from wherry.models.source import Source

# A cached plan takes about this much for each of its ops, and a profile for each op that it saw.
PLAN_BYTES_AN_OP = 1536
PROFILE_BYTES_AN_OP = 8192

Refusal = tuple[int, str]
"""The least budget that works, and what holds the bytes."""


@dataclass(frozen=True)
class Fit:
    """A job that fits its budget."""

    trainer: Trainer
    evaluator: Evaluator
    recipe: Recipe
    #: The folder of the parameters, if they are on disk.
    offload: PathArgument | None

    @property
    def _costs(self) -> list[Cost]:
        checked = (*self.trainer.sizes.checked.values(), *self.evaluator.sizes.checked.values())
        return [*checked, self.trainer.update_cost]

    @property
    def disk_bytes(self) -> int:
        return max(cost.disk_bytes for cost in self._costs)

    @property
    def peak_bytes(self) -> int:
        """With the plans that are yet to be made, if the budget has room to keep them."""
        unplanned = sum(
            (len(sizes.trees.shapes) - len(sizes.checked)) * cost.ops
            for sizes in (self.trainer.sizes, self.evaluator.sizes)
            for cost in list(sizes.checked.values())[:1]
        )
        return max(cost.peak_bytes for cost in self._costs) + PLAN_BYTES_AN_OP * unplanned


def placed(build: Callable[[], LanguageModel], offload: PathArgument | None) -> LanguageModel:
    with nullcontext() if offload is None else wherry.disk(offload):
        return build()


def in_order(split: Split, rows: int, share: bool, ranks: Ranks) -> Trees:
    """One pass over a split, as evaluation takes it."""
    return Trees(Batches(split, rows), share=share, rank=ranks.rank, world=ranks.size)


def divisible(task: Task) -> bool:
    """Whether a batch in parts has the loss of the whole."""
    return task.head != "embed"


def memory_remedies(task: Task, source: Source) -> Iterator[remedies.Remedy]:
    return remedies.for_memory(task.options, source.gguf is not None, divisible(task))


def _outline(task: Task, source: Source, dataset: Dataset, rows: Sequence[int]) -> LanguageModel:
    job = task.options
    model = task.outline(source, dataset, "auto" if job.lora else wherry.float32)
    if job.lora:
        attach_lora(model, job.lora, job.lora_alpha, job.lora_targets, rows)
    elif model.quantized:
        raise ValueError(
            f"{job.model} is quantized, so only adapters can be trained on it. Add --lora 16."
        )
    return model


def _profile_bytes(fit: Fit, job: Options) -> int:
    ops = max(cost.ops for cost in fit.trainer.sizes.checked.values()) * job.accumulate
    return PROFILE_BYTES_AN_OP * ops if job.profile else 0


def _check(fit: Fit, job: Options) -> None:
    trainer, evaluation = fit.trainer, fit.evaluator.sizes
    required = [*trainer.required_checks(), evaluation.check_largest]
    with budgets.as_when_running():
        budgets.require_all(required)
        trainer.check_usual()
    # Once more, so that the peaks count the memory of the other plans.
    with budgets.as_when_running(_profile_bytes(fit, job)):
        budgets.require_all(required)


def fit(
    task: Task,
    source: Source,
    dataset: Dataset,
    rows: Sequence[int],
    ranks: Ranks,
    budget: int,
    used: int,
) -> Fit:
    """Parameters go to disk only if they do not fit in memory.

    `rows` are those of the head that LoRA also trains. Reading the data took `used` bytes.
    """
    job = task.options
    recipe = Recipe(task, source.config, dataset)
    sketch = _outline(task, source, dataset, rows)
    share = sketch.shares_prefixes
    gradient_bytes = sum(p.nbytes for p in sketch.parameters() if p.requires_grad)
    del sketch
    batches = Batches(dataset.train, job.batch * job.accumulate, job.seed)
    held_out = in_order(dataset.held_out, job.batch, share, ranks)

    @functools.cache
    def steps(part: int) -> Trees:
        count = recipe.asked.steps
        return Trees(batches, count, rows=part, share=share, rank=ranks.rank, world=ranks.size)

    def attempt_in(memory: int, offload: PathArgument | None, part: int) -> Fit | Refusal:
        gc.collect()
        model = placed(lambda: _outline(task, source, dataset, rows), offload)
        trainer = Trainer(model, task, steps(part), ranks, memory, offload, part < batches.size)
        evaluator = Evaluator(model, task, held_out, ranks, memory, offload)
        try:
            _check(found := Fit(trainer, evaluator, recipe, offload), job)
        except wherry.BudgetError as error:
            return error.minimum_bytes, "\n".join(str(error).splitlines()[1:2])
        return found

    def attempt(offload: PathArgument | None, part: int) -> Fit | Refusal:
        found = attempt_in(budget, offload, part)
        if isinstance(found, Fit) or not job.profile:
            return found
        # What a profile takes is known only from a plan that fits. It must not use up the
        # minimum's margin, which is for a process that starts a little larger.
        again = attempt_in(found[0], offload, part)
        if isinstance(again, Fit):
            return found[0] + _profile_bytes(again, job), found[1]
        return again

    refusals = []
    for offload in dict.fromkeys([None, job.offload]):
        found = attempt(offload, job.batch)
        # Accumulation keeps every gradient in memory, which one row of all the examples need not.
        may_merge = job.accumulate > 1 and ranks.size == 1 and divisible(task)
        if may_merge and isinstance(found, tuple) and found[0] - gradient_bytes <= budget:
            merged = attempt(offload, batches.size)
            found = merged if isinstance(merged, Fit) else found
        if isinstance(found, Fit) and used <= budget:
            found.trainer.keep_recordings((budget - found.peak_bytes) // 2)
            return found
        refusals.append((0, "") if isinstance(found, Fit) else found)
    minimum, reason = min(refusals)
    if used > max(minimum, budget):
        reason = f"  the interpreter and the tokenizer took {format_size(used)} to read the data"
    ways = [*map(str, memory_remedies(task, source)), "a smaller --length"]
    raise budgets.refusal(job, budget, max(minimum, used + budgets.RUNNING_BYTES), reason, ways)
