"""All that `wherry plan` and `wherry finetune` do before the weights are needed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import wherry
from wherry.finetune import budget as budgets
from wherry.finetune.budget import Fit, Workload
from wherry.finetune.data import Batches, Dataset, prepare
from wherry.finetune.events import Listener
from wherry.finetune.job import Job
from wherry.finetune.recipe import Schedule, choose_length, choose_schedule
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

# This many batches show which widths occur, and how often.
SURVEYED_STEPS = 4096


@dataclass(frozen=True)
class Prepared:
    job: Job
    source: Source
    tokenizer: Tokenizer
    dataset: Dataset
    length: int
    batches: Batches
    held_out: Batches
    schedule: Schedule
    work: Workload
    budget: int
    fit: Fit
    #: What the tokenizer added to the process while it was loaded.
    tokenizer_bytes: int
    peak_bytes: int

    @property
    def model(self) -> LanguageModel:
        return self.fit.trainer.model

    def summary(self) -> list[str]:
        job, data, schedule = self.job, self.dataset, self.schedule
        total = sum(p.numel() for p in self.model.parameters())
        trained = sum(p.numel() for p in self.fit.trainer.parameters)
        method = f"LoRA rank {job.lora} trains {trained:,}" if job.lora else "all trained"
        rows = f"{job.accumulate} x {job.batch}" if job.accumulate > 1 else f"{job.batch}"
        up_to = "up to " if len(self.work.widths) > 1 else ""
        place = f", parameters on disk in {job.offload}" if self.fit.on_disk else ""
        return [
            f"model     {job.model} ({self.source.config.family}): {total:,} parameters, {method}",
            f"data      {data.tokens:,} tokens: {len(data.train):,} examples to train on, "
            f"{len(data.held_out):,} held out",
            f"training  {schedule.steps:,} steps ({schedule.steps / len(self.batches):.2f} epochs) "
            f"of {rows} x {up_to}{max(self.work.widths)} tokens, learning rate {schedule.lr:g}, "
            f"threads {wherry.get_num_threads()}",
            f"memory    predicted peak {format_size(self.peak_bytes)}, "
            f"budget {format_size(self.budget)}{place}",
        ]


def _workload(
    job: Job, data: Dataset, batches: Batches, held_out: Batches, s: Schedule
) -> Workload:
    widths = batches.widths(max(1, min(s.steps, SURVEYED_STEPS)))
    eval_widths = held_out.widths(min(len(held_out), SURVEYED_STEPS))
    if s.steps > SURVEYED_STEPS:
        widths[batches.width] += 0
    if len(held_out) > SURVEYED_STEPS:
        eval_widths[held_out.width] += 0
    rows = min(job.batch * job.accumulate, len(data.train))
    return Workload(rows, widths, min(job.batch, len(data.held_out)), eval_widths, s.lr)


@contextmanager
def prepared(
    job: Job, listener: Listener, scratch: Path | None, today: date | None = None
) -> Iterator[Prepared]:
    """Checks the model, tokenizes the data into `scratch`, and plans. Reads no weight."""
    if job.threads is not None:
        wherry.set_num_threads(job.threads)
    budget = budgets.choose_budget(job)
    if job.offload is not None:
        # Opening the folder refuses one that is memory, or cannot be written.
        with wherry.disk(os.fspath(job.offload)):
            scratch = Path(job.offload)
    earlier_peak, before = wherry.memory.resident_peak(), wherry.memory.resident()
    source = Source(job.model)
    config = source.config
    length = choose_length(job, config)
    tokenizer = Tokenizer(source.folder, today)
    with prepare(
        job.data_options,
        tokenizer,
        length=length,
        scratch=scratch,
        vocab_size=config.vocab_size,
        status=listener.status,
    ) as dataset:
        tokenizer.release()
        # A peak from before this job, in a longer program, is not the job's to answer for.
        peak = wherry.memory.resident_peak()
        used = peak if peak > earlier_peak else wherry.memory.resident()
        for note in dataset.notes:
            listener.note(note)
        batches = Batches(dataset.train, job.batch * job.accumulate, job.seed)
        held_out = Batches(dataset.held_out, job.batch)
        schedule = choose_schedule(job, config, len(batches))
        work = _workload(job, dataset, batches, held_out, schedule)
        fit = budgets.fit(job, source, work, budget, used)
        yield Prepared(
            job=job,
            source=source,
            tokenizer=tokenizer,
            dataset=dataset,
            length=length,
            batches=batches,
            held_out=held_out,
            schedule=schedule,
            work=work,
            budget=budget,
            fit=fit,
            tokenizer_bytes=max(0, used - before),
            peak_bytes=max(used, fit.peak_bytes),
        )
