"""All that `wherry plan` and `wherry finetune` do before they plan: options, then data."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import wherry
from wherry.finetune import config_file, fitting
from wherry.finetune.data import Dataset
from wherry.finetune.events import Listener, format_duration
from wherry.finetune.fitting import Fit
from wherry.finetune.options import MOST_STEPS, Options
from wherry.finetune.output.folder import CHECKPOINT, OPTIONS
from wherry.finetune.planning import space
from wherry.finetune.planning.budget import choose_budget, release_library_code
from wherry.finetune.planning.recipe import choose_length
from wherry.finetune.tasks.base import Task
from wherry.finetune.training.precision import choose_precision
from wherry.finetune.training.ranks import Ranks, joined
from wherry.memory import format_size
from wherry.models.loading import stored_names
from wherry.models.source import Source
from wherry.models.untrained import untrained_rows
from wherry.tokenizer import Tokenizer


class _Silent(Listener):
    def note(self, text: str) -> None:
        pass


class _SavedTokenizer:
    """What saving asks of a tokenizer, whose vocabulary the budget has no room for by then."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.stop_ids, self.save = tokenizer.stop_ids, tokenizer.save
        self._special = {name: tokenizer.special_id(name) for name in tokenizer.settings.special}

    def special_id(self, name: str) -> int | None:
        return self._special.get(name)


def task_named(name: str) -> type[Task]:
    task: type[Task] = importlib.import_module(f"wherry.finetune.tasks.{name}").TASK
    return task


def _with_files(job: Options, ranks: Ranks) -> Options:
    """Fills in what the options leave out: from `--config`, then from the run that is resumed."""
    if job.config is not None:
        job = job.completed(config_file.read(Path(job.config)))
    if job.resume and not {"model", "data"} <= job.given().keys():
        path = Path(job.out, OPTIONS)
        saved = config_file.read(path) if ranks.leads and path.exists() else {}
        # The folder may have been moved.
        job = job.completed(ranks.gather(saved | {"out": str(job.out)})[0])
    return job


@contextmanager
def own_part(job: Options, listener: Listener) -> Iterator[tuple[Options, Listener, Ranks]]:
    """This process's part in the job."""
    with joined() as ranks:
        job = _with_files(job, ranks)
        task = task_named(job.task)
        job = job.completed({"model": task.model, "batch": task.batch})
        if not ranks.leads:
            trace = job.profile and ranks.own_file(Path(job.profile))
            job, listener = replace(job, profile=trace, tensorboard=False, sample=False), _Silent()
        if ranks.size > 1:
            listener.status(f"ranks     {ranks.size}, {ranks.on_this_host} of them on this host")
        yield job, listener, ranks


@dataclass(frozen=True)
class Prepared:
    task: Task
    source: Source
    tokenizer: Tokenizer
    saved_tokenizer: _SavedTokenizer
    dataset: Dataset
    length: int
    ranks: Ranks
    budget: int
    #: What the tokenizer added to the process while it was loaded, and the peak that it reached.
    tokenizer_bytes: int
    reading_peak: int

    @property
    def options(self) -> Options:
        return self.task.options

    def untrained_rows(self) -> tuple[int, ...]:
        """The stop tokens that adapters alone could not learn, as far as the weights are here."""
        if not self.options.lora or self.source.download_bytes:
            return ()
        return tuple(untrained_rows(self.source, self.task.stop_tokens))

    def fit(self, rows: tuple[int, ...] = ()) -> Fit:
        return fitting.fit(
            self.task, self.source, self.dataset, rows, self.ranks, self.budget, self.reading_peak
        )

    def peak_bytes(self, fit: Fit) -> int:
        return min(self.budget, max(self.reading_peak, fit.peak_bytes))

    def disk_needs(self, fit: Fit) -> list[space.Need]:
        job, trainer, folder = self.options, fit.trainer, Path(self.options.out, CHECKPOINT)
        needs = space.needs(job, trainer.model, trainer.checkpoint_bytes(), folder, fit.disk_bytes)
        return [need for need in needs if self.ranks.leads or need.folder != Path(job.out)]

    def notes(self, fit: Fit) -> list[str]:
        lora, stops = fit.trainer.model.lora, self.task.stop_tokens
        return [
            f"the model has never learned the stop token {stops[row]}, and adapters alone could "
            "not teach it, so its row of the head is trained too"
            for row in (lora.rows if lora else ())
            if row in stops
        ]

    def summary(self, fit: Fit) -> list[str]:
        job, data, model, schedule = self.options, self.dataset, fit.trainer.model, fit.recipe.asked
        total = sum(
            math.prod(entry.shape)
            for entry in map(self.source.entries.get, stored_names(model).values())
            if entry
        )
        trained = sum(p.numel() for p in fit.trainer.parameters)
        method = f"LoRA rank {model.lora.rank} trains {trained:,}" if model.lora else "all trained"
        rows = f"{job.accumulate} x {job.batch}" if job.accumulate > 1 else f"{job.batch}"
        extent = f"{schedule.steps:,} steps ({schedule.steps / fit.recipe.epoch:.2f} epochs)"
        if job.seconds is not None:
            timed = f"{format_duration(job.seconds)} of steps"
            extent = timed if schedule.steps == MOST_STEPS else f"{timed}, up to {extent}"
        place = "" if fit.offload is None else f", weights on disk in {fit.offload}"
        return [
            f"model     {job.model} ({model.config.family}): {total:,} parameters, {method}",
            f"data      {data.tokens:,} tokens: {len(data.train):,} examples to train on, "
            f"{len(data.held_out):,} held out",
            f"training  {extent}, {rows} examples in each, learning rate {schedule.lr:g}",
            f"machine   precision {job.precision}, threads {wherry.get_num_threads()}",
            f"memory    predicted peak {format_size(self.peak_bytes(fit))}, "
            f"budget {format_size(self.budget)}{place}",
        ]


@contextmanager
def prepared(
    job: Options, listener: Listener, ranks: Ranks, scratch: Path | None, today: date | None = None
) -> Iterator[Prepared]:
    """Checks the model, and tokenizes the data into `scratch`. Reads no weight."""
    if job.threads is not None:
        wherry.set_num_threads(job.threads)
    budget = choose_budget(job.memory, ranks.on_this_host)
    if job.offload is not None:
        # Opening the folder refuses one that is memory, or cannot be written.
        with wherry.disk(job.offload):
            scratch = Path(job.offload)
    release_library_code()
    earlier_peak, before = wherry.memory.resident_peak(), wherry.memory.resident()
    precision = ranks.gather(choose_precision(job.precision))[0]
    task = task_named(job.task)(replace(job, precision=precision).settled())
    source = Source(task.options.model)
    length = choose_length(task, source)
    tokenizer = Tokenizer(source.folder, today)
    with task.read(tokenizer, source.config, length, scratch, listener.status) as dataset:
        task.inspect(dataset, tokenizer)
        if dataset.system is not None:
            tokenizer.adopt_default_system(dataset.system)
        saved = _SavedTokenizer(tokenizer)
        tokenizer.release()
        # A peak from before this job, in a longer program, is not the job's to answer for.
        peak = wherry.memory.resident_peak()
        used = peak if peak > earlier_peak else wherry.memory.resident()
        release_library_code()
        for note in dataset.notes:
            listener.note(note)
        if not len(dataset.held_out):
            if job.keep == "best":
                raise ValueError(
                    "--keep best needs held-out examples: give --held-out or --eval-data"
                )
            if job.eval_every:
                listener.note("--eval-every has nothing to evaluate, since no example is held out")
        grown = max(0, used - before)
        yield Prepared(task, source, tokenizer, saved, dataset, length, ranks, budget, grown, used)
