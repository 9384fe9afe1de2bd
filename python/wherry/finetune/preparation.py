"""All that `wherry plan` and `wherry finetune` do before the weights are needed."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import wherry
from wherry.finetune.data import Batches, Dataset, prepare
from wherry.finetune.events import Listener
from wherry.finetune.options import Options
from wherry.finetune.output.folder import CHECKPOINT
from wherry.finetune.planning import budget as budgets
from wherry.finetune.planning import space
from wherry.finetune.planning.budget import Cost, Workload
from wherry.finetune.planning.recipe import Schedule, choose_length, choose_schedule
from wherry.finetune.tasks.base import Task
from wherry.finetune.tasks.sft import Sft
from wherry.finetune.training.ranks import Ranks, joined
from wherry.finetune.training.trainer import Trainer
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.lora import attach_lora
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer


class _Silent(Listener):
    def note(self, text: str) -> None:
        pass


@contextmanager
def own_part(job: Options, listener: Listener) -> Iterator[tuple[Options, Listener, Ranks]]:
    """This process's part in the job."""
    with joined() as ranks:
        if not ranks.leads:
            trace = job.profile and ranks.own_file(Path(job.profile))
            job, listener = replace(job, profile=trace, tensorboard=False, sample=False), _Silent()
        if ranks.size > 1:
            listener.status(f"ranks     {ranks.size}, {ranks.on_this_host} of them on this host")
        yield job, listener, ranks


@dataclass(frozen=True)
class Prepared:
    options: Options
    tokenizer: Tokenizer
    dataset: Dataset
    length: int
    batches: Batches
    held_out: Batches
    schedule: Schedule
    trainer: Trainer
    steps: Workload
    evaluations: Workload
    budget: int
    #: What the tokenizer added to the process while it was loaded, and the peak that it reached.
    tokenizer_bytes: int
    reading_peak: int

    @property
    def _costs(self) -> list[Cost]:
        return [*self.steps.costs.values(), *self.evaluations.costs.values()]

    @property
    def peak_bytes(self) -> int:
        return max(self.reading_peak, *(cost.peak_bytes for cost in self._costs))

    def disk_needs(self) -> list[space.Need]:
        job, trainer = self.options, self.trainer
        offloaded = max(cost.disk_bytes for cost in self._costs)
        needs = space.needs(job, trainer.model, trainer.checkpoint_bytes(), offloaded, CHECKPOINT)
        return [need for need in needs if trainer.ranks.leads or need.folder != Path(job.out)]

    def summary(self) -> list[str]:
        job, data, schedule, model = self.options, self.dataset, self.schedule, self.trainer.model
        total = sum(p.numel() for p in model.parameters())
        trained = sum(p.numel() for p in self.trainer.parameters)
        method = f"LoRA rank {job.lora} trains {trained:,}" if job.lora else "all trained"
        rows = f"{job.accumulate} x {job.batch}" if job.accumulate > 1 else f"{job.batch}"
        up_to = "up to " if len(self.steps.widths) > 1 else ""
        place = f", parameters on disk in {job.offload}" if self.trainer.on_disk else ""
        return [
            f"model     {job.model} ({model.config.family}): {total:,} parameters, {method}",
            f"data      {data.tokens:,} tokens: {len(data.train):,} examples to train on, "
            f"{len(data.held_out):,} held out",
            f"training  {schedule.steps:,} steps ({schedule.steps / len(self.batches):.2f} epochs) "
            f"of {rows} x {up_to}{max(self.steps.widths)} tokens, learning rate {schedule.lr:g}, "
            f"threads {wherry.get_num_threads()}",
            f"memory    predicted peak {format_size(self.peak_bytes)}, "
            f"budget {format_size(self.budget)}{place}",
        ]


def make_trainer(
    task: Task, build: Callable[[], LanguageModel], ranks: Ranks, budget: int, on_disk: bool
) -> Trainer:
    job = task.options
    with wherry.disk(job.offload or "") if on_disk else nullcontext():
        model = build()
        if job.lora:
            attach_lora(model, job.lora, job.lora_alpha, job.lora_targets)
    return Trainer(model, task, ranks, budget, on_disk)


def _fit(job: Options, check: Callable[[bool], Trainer], budget: int, used: int) -> Trainer:
    """Parameters go to disk only if they do not fit in memory. Reading the data took `used`."""
    minimum, reason = 0, ""
    for on_disk in (False, True) if job.offload is not None else (False,):
        try:
            trainer = check(on_disk)
        except wherry.BudgetError as error:
            minimum, reason = error.minimum_bytes, "\n".join(str(error).splitlines()[1:2])
        else:
            if used <= budget:
                return trainer
            break
        gc.collect()
    if used > max(minimum, budget):
        reason = f"  the interpreter and the tokenizer took {format_size(used)} to read the data"
    raise budgets.refusal(job, budget, max(minimum, used + budgets.RUNNING_BYTES), reason)


@contextmanager
def prepared(
    job: Options, listener: Listener, ranks: Ranks, scratch: Path | None, today: date | None = None
) -> Iterator[Prepared]:
    """Checks the model, tokenizes the data into `scratch`, and plans. Reads no weight."""
    if job.threads is not None:
        wherry.set_num_threads(job.threads)
    budget = budgets.choose_budget(job.memory, ranks.on_this_host)
    if job.offload is not None:
        # Opening the folder refuses one that is memory, or cannot be written.
        with wherry.disk(job.offload):
            scratch = Path(job.offload)
    earlier_peak, before = wherry.memory.resident_peak(), wherry.memory.resident()
    task, source = Sft(job), Source(job.model)
    length = choose_length(task, source.config)
    tokenizer = Tokenizer(source.folder, today)
    reading = job.data_options, tokenizer, length, scratch, source.config.vocab_size
    with prepare(*reading, status=listener.status) as dataset:
        tokenizer.release()
        # A peak from before this job, in a longer program, is not the job's to answer for.
        peak = wherry.memory.resident_peak()
        used = peak if peak > earlier_peak else wherry.memory.resident()
        for note in dataset.notes:
            listener.note(note)
        rows = job.batch * job.accumulate
        batches = Batches(dataset.train, rows, job.seed)
        held_out = Batches(dataset.held_out, job.batch)
        schedule = choose_schedule(task, source.config, len(batches))
        steps = Workload(batches, max(1, schedule.steps), min(rows, len(dataset.train)))
        evaluations = Workload(held_out, len(held_out), min(job.batch, len(dataset.held_out)))

        def build() -> LanguageModel:
            return task.outline(source, dataset, "auto" if job.lora else wherry.float32)

        def check(on_disk: bool) -> Trainer:
            trainer = make_trainer(task, build, ranks, budget, on_disk)
            with budgets.as_when_running():
                # The widest goes first, so that a refusal names the true minimum; and last, so
                # that its peak counts the memory of the other plans.
                steps.check(trainer.plan_step)
                evaluations.check(trainer.plan_evaluation)
                steps.check(trainer.plan_step, most=1)
            return trainer

        trainer = _fit(job, check, budget, used)
        yield Prepared(
            *(job, tokenizer, dataset, length, batches, held_out, schedule),
            *(trainer, steps, evaluations, budget, max(0, used - before), used),
        )
