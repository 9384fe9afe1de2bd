"""What evaluating and predicting share: the model's task and settings, and fitting the budget."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import wherry
from wherry.finetune import config_file
from wherry.finetune.data import Dataset, Encoder, Split
from wherry.finetune.data.layout import Layout, Names
from wherry.finetune.events import Listener
from wherry.finetune.fitting import in_order, placed
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.output.folder import OPTIONS
from wherry.finetune.planning import budget as budgets
from wherry.finetune.preparation import task_named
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

    def encoder(self, kind: Any, length: int) -> Encoder:
        """One that looks for the run's columns, and then for the usual ones."""
        given = self.task.options.data_options
        own = {name: value for name, value in vars(given).items() if "_column" in name and value}
        named = {name: value for name, value in self.run.items() if "_column" in name}
        choices = [given] if own else [replace(given, **named), given]

        class Lenient(kind):  # type: ignore[misc]
            def layout(self, names: Names) -> Layout | None:
                for self.options in choices:  # noqa: B020
                    if found := super().layout(names):
                        break
                return found  # type: ignore[no-any-return]

        vocab_size = self.source.config.vocab_size
        return Lenient(given, self.tokenizer, length, vocab_size, self.listener.status)

    def done_reading(self) -> None:
        self.stop_ids = self.tokenizer.stop_ids
        self.tokenizer.release()
        peak = wherry.memory.resident_peak()
        # A peak from before, in a longer program, is not ours to answer for.
        self._reading_peak = peak if peak > self._earlier_peak else wherry.memory.resident()

    def _fitted(
        self,
        source: Source,
        dataset: Dataset,
        batches: list[int],
        check: Callable[[LanguageModel, int, PathArgument | None], T],
    ) -> T:
        """What `check` gives for the first way that fits, with the weights then loaded."""
        job, least = self.task.options, []
        for offload in dict.fromkeys([None, job.offload]):
            for batch in batches:
                gc.collect()
                wherry.memory.trim()
                model = placed(lambda: self.task.outline(source, dataset, "auto"), offload)
                try:
                    with budgets.as_when_running():
                        found = check(model, batch, offload)
                except wherry.BudgetError as error:
                    least.append((error.minimum_bytes, "\n".join(str(error).splitlines()[1:2])))
                    continue
                if self._reading_peak <= self.budget:
                    self.task.load(model)
                    return found
                least.append((0, ""))
        minimum, reason = min(least)
        if self._reading_peak > max(minimum, self.budget):
            reason = f"  reading the data took {format_size(self._reading_peak)}"
        ways = ["--offload DIR, to read the weights from disk"] * (job.offload is None)
        minimum = max(minimum, self._reading_peak) + budgets.RUNNING_BYTES // 2
        raise budgets.refusal(job, self.budget, minimum, reason, [*ways, "a smaller --length"])

    def evaluator(self, source: Source, dataset: Dataset, split: Split) -> Evaluator:
        def check(model: LanguageModel, batch: int, offload: PathArgument | None) -> Evaluator:
            trees = in_order(split, batch, model.shares_prefixes, Ranks())
            found = Evaluator(model, self.task, trees, Ranks(), self.budget, offload)
            found.sizes.check_largest()
            return found

        # The loss of examples that are compared with one another depends on their number.
        batch = self.task.options.batch
        fixed = self._fixed_batch or (self.task.head == "embed" and split.store.group > 1)
        sizes = [batch] if fixed else [*dict.fromkeys([batch, max(1, batch // 4), 1])]
        return self._fitted(source, dataset, sizes, check)

    def answerer(self, dataset: Dataset, length: int) -> Answerer:
        """For prompts that have up to `length` tokens with their answers."""

        def check(model: LanguageModel, batch: int, offload: PathArgument | None) -> Answerer:
            found = Answerer(model, memory=self.budget, offload=offload, batch=batch)
            found.reserve(length)
            return found

        batch = self.task.options.batch if self._fixed_batch else 32
        return self._fitted(self.source, dataset, [batch], check)

    def let_go(self) -> None:
        """Makes room for the tokenizer again, once nothing refers to the model."""
        gc.collect()
        wherry.memory.trim()
