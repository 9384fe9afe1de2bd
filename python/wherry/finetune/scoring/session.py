"""What evaluating and predicting share: the model's task and settings, and fitting the budget."""

from __future__ import annotations

import gc
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import wherry
from wherry.finetune import config_file
from wherry.finetune.data import Dataset, Encoder, Split
from wherry.finetune.data.dataset import fill
from wherry.finetune.data.decoding import split_lines
from wherry.finetune.data.encoder import STATUS_SECONDS
from wherry.finetune.data.files import TEST
from wherry.finetune.data.readers.base import Document, Record
from wherry.finetune.data.store import Store
from wherry.finetune.events import Listener
from wherry.finetune.fitting import in_order, placed
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.output.folder import OPTIONS
from wherry.finetune.planning import budget as budgets
from wherry.finetune.preparation import task_named
from wherry.finetune.scoring.rows import Spool
from wherry.finetune.training.evaluator import Evaluator
from wherry.finetune.training.precision import choose_precision
from wherry.finetune.training.ranks import Ranks
from wherry.generation.answering import Answerer
from wherry.memory import format_size
from wherry.models import LanguageModel
from wherry.models.loading import outline, settle
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

T = TypeVar("T")


def _by_line(records: Iterable[Record]) -> Iterator[Record]:
    """Each line of a text file is a row."""
    for place, record in records:
        if not isinstance(record, Document):
            yield place, record
        elif isinstance(record.pieces, list):
            yield place, {"text": "".join(record.pieces)}
        else:
            for number, line in enumerate(split_lines(Path(place), iter(record.pieces)), 1):
                if line.strip():
                    yield f"{place}:{number}", {"text": line.removesuffix("\n")}


class Session:
    """What the options leave out is taken from the run that made the model, if one did."""

    def __init__(self, options: Options, listener: Listener, inherited: tuple[str, ...]) -> None:
        if options.threads is not None:
            wherry.set_num_threads(options.threads)
        self.listener = listener
        self.budget = budgets.choose_budget(options.memory, 1)
        self._earlier_peak = wherry.memory.resident_peak()
        self._reading_peak = 0
        self.stop_ids: frozenset[int] = frozenset()
        self.source = Source(options.model)
        settle(self.source)
        path = Path(options.model, OPTIONS)
        self.run: dict[str, Any] = config_file.read(path) if path.is_file() else {}
        head = outline(self.source, dtype="auto").config.head.kind
        usual = {"task": "sft" if head == "generate" else head, "precision": "fp32"}
        usual |= {name: self.run[name] for name in ("task", *inherited) if name in self.run}
        options = options.completed(usual)
        kind = task_named(options.task)
        self._fixed_batch = "batch" in options.given()
        options = options.completed({"batch": kind.batch})
        self.task = kind(replace(options, precision=choose_precision(options.precision)).settled())
        self.task.training = False
        self.tokenizer = Tokenizer(self.source.folder)

    def encoder(self, kind: type[Encoder], length: int) -> Encoder:
        """One that looks for the run's columns, and then for the usual ones."""
        given, vocab_size = self.task.options.data_options, self.source.config.vocab_size
        encoder = kind(given, self.tokenizer, length, vocab_size, self.listener.status)
        if not any(value for name, value in vars(given).items() if name.endswith("_column")):
            named = {name: value for name, value in self.run.items() if name.endswith("_column")}
            encoder.choices = [replace(given, **named), given]
        return encoder

    def read(
        self, encoder: Encoder, scratch: PathArgument | None, stack: ExitStack
    ) -> tuple[Dataset, Spool]:
        """The examples, all held out; and each record's place, values and number of examples."""
        store = stack.enter_context(closing(Store(encoder.length, scratch, encoder.next_token)))
        rows = stack.enter_context(closing(Spool(scratch)))

        def kept(records: Iterable[Record]) -> Iterator[Record]:
            for place, record in _by_line(records) if encoder.keeps_all else records:
                before = len(store)
                yield place, record
                rows.add([place, record if isinstance(record, dict) else {}, len(store) - before])

        fill(encoder, "--data", encoder.options.data, TEST, store, kept)
        nothing, labels = Split(store, range(0), 0, 0), tuple(encoder.labels)
        dataset = Dataset(nothing, Split.whole(store), encoder.notes.lines(), encoder.cut, labels)
        self.task.inspect(dataset, self.tokenizer)
        self.stop_ids = self.tokenizer.stop_ids
        self.tokenizer.release()
        peak = wherry.memory.resident_peak()
        # A peak from before, in a longer program, is not ours to answer for.
        self._reading_peak = peak if peak > self._earlier_peak else wherry.memory.resident()
        # It may remark on the labels.
        self.task.outline(self.source, dataset, "auto")
        for note in dataset.notes:
            self.listener.note(note)
        return dataset, rows

    def counter(self, verb: str, total: int, each: int) -> Callable[[], None]:
        """To be called before each `each` examples. It says now and then how many are done."""
        calls, due = itertools.count(), time.monotonic() + STATUS_SECONDS

        def count() -> None:
            nonlocal due
            done = next(calls) * each
            if done and time.monotonic() > due:
                self.listener.status(f"{verb:<10}{done:,} of {total:,}")
                due = time.monotonic() + STATUS_SECONDS

        return count

    def _fitted(
        self,
        source: Source,
        dataset: Dataset,
        batches: list[int],
        check: Callable[[LanguageModel, int, PathArgument | None], T],
    ) -> tuple[LanguageModel, T]:
        """The model's outline and what `check` gives, for the first way that fits."""
        job, least = self.task.options, []
        for offload in dict.fromkeys([None, job.offload]):
            for batch in batches:
                self.let_go()
                model = placed(lambda: self.task.outline(source, dataset, "auto"), offload)
                try:
                    with budgets.as_when_running():
                        found = check(model, batch, offload)
                except wherry.BudgetError as error:
                    least.append((error.minimum_bytes, "\n".join(str(error).splitlines()[1:2])))
                    continue
                if self._reading_peak <= self.budget:
                    return model, found
                least.append((0, ""))
        minimum, reason = min(least)
        if self._reading_peak > max(minimum, self.budget):
            reason = f"  reading the data took {format_size(self._reading_peak)}"
        ways = ["--offload DIR, to read the weights from disk"] * (job.offload is None)
        minimum = max(minimum, self._reading_peak) + budgets.RUNNING_BYTES // 2
        raise budgets.refusal(job, self.budget, minimum, reason, [*ways, "a smaller --length"])

    def _planned(self, source: Source, dataset: Dataset) -> tuple[LanguageModel, Evaluator]:
        split = dataset.held_out

        def check(model: LanguageModel, batch: int, offload: PathArgument | None) -> Evaluator:
            trees = in_order(split, batch, model.shares_prefixes, Ranks())
            found = Evaluator(model, self.task, trees, Ranks(), self.budget, offload)
            found.sizes.check_largest()
            return found

        batch = self.task.options.batch
        fixed = self._fixed_batch or (self.task.compares_examples and split.store.group > 1)
        sizes = [batch] if fixed else [*dict.fromkeys([batch, max(1, batch // 4), 1])]
        return self._fitted(source, dataset, sizes, check)

    def check(self, source: Source, dataset: Dataset) -> None:
        """Raises BudgetError if `evaluator` would. Reads no weight."""
        self._planned(source, dataset)

    def evaluator(self, source: Source, dataset: Dataset) -> Evaluator:
        model, found = self._planned(source, dataset)
        self.task.load(model)
        return found

    def answerer(self, dataset: Dataset, length: int) -> Answerer:
        """For prompts that have up to `length` tokens with their answers."""

        def check(model: LanguageModel, batch: int, offload: PathArgument | None) -> Answerer:
            found = Answerer(model, memory=self.budget, offload=offload, batch=batch)
            found.reserve(length)
            return found

        batch = self.task.options.batch if self._fixed_batch else 32
        model, found = self._fitted(self.source, dataset, [batch], check)
        self.task.load(model)
        return found

    def let_go(self) -> None:
        """Gives back the memory of a model that nothing refers to any more."""
        gc.collect()
        wherry.memory.trim()
