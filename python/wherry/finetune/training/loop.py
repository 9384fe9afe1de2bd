"""The steps of a run, with its evaluations and checkpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Protocol

import wherry
from wherry.finetune.events import Interrupted, Listener, Step, describe_scores
from wherry.finetune.options import PathArgument
from wherry.finetune.planning.recipe import Recipe
from wherry.finetune.training.best import Best, Record
from wherry.finetune.training.evaluator import Evaluator, Scores
from wherry.finetune.training.identity import Identity
from wherry.finetune.training.profiling import profiled
from wherry.finetune.training.signals import StopRequest
from wherry.finetune.training.trainer import Trainer

CHECKPOINT_SECONDS = 600.0
CHECKPOINT_TIME_SHARE = 0.02
# What a modest disk writes in a second: the guess, until a checkpoint has been timed.
DISK_BYTES_A_SECOND = 100e6
# Under `--time`, a run of fewer steps gets a note.
FEW_STEPS = 5


class Log(Protocol):
    def add(self, row: Mapping[str, Any]) -> None: ...
    def plot(self) -> None: ...


@dataclass
class Progress:
    """How far a run has come. A checkpoint keeps it."""

    identity: Identity
    step: int = 0
    eval_loss_before: float | None = None
    scores_before: Scores | None = None
    #: The latest evaluation's step and duration, and the best one's step and scores.
    evaluated_step: int = 0
    evaluation_seconds: float = 0.0
    best: Record | None = None
    #: All that the run has taken, and the part of that since its first step began.
    seconds: float = 0.0
    training_seconds: float = 0.0

    @staticmethod
    def of(saved: Mapping[str, Any]) -> Progress:
        return Progress(**{f.name: saved[f.name] for f in fields(Progress) if f.name in saved})


@dataclass
class Loop:
    trainer: Trainer
    evaluator: Evaluator
    recipe: Recipe
    listener: Listener
    log: Log
    folder: Path
    best: Best
    progress: Progress
    #: The step of the checkpoint in `folder`, if there is one.
    saved_step: int | None
    #: When `progress.seconds` was last brought up to date.
    clock: float
    stop: StopRequest
    # False while an update is under way, and for good if one fails halfway.
    _consistent = True
    _training = False
    _checkpoint_due = math.inf

    def run(
        self, save_every: int | None, trace: PathArgument | None, keeps_best: bool
    ) -> tuple[int, Scores | None]:
        """Leaves the weights to save in the model. Returns their step, and their scores."""
        progress, steps = self.progress, self.recipe.asked.steps
        with self._rescuing():
            if not progress.step:
                progress.scores_before = before = self._evaluate()
                progress.eval_loss_before = before["loss"] if before else None
            with profiled(self._numbers(), steps - progress.step, trace, self.listener) as numbers:
                self._train(numbers, save_every)
            if progress.step < min(FEW_STEPS, steps):
                self.listener.note(f"--time had room for only {progress.step} steps")
            kept = self._choose(self._evaluate(), keeps_best)
            self._plot()
        return kept

    def _choose(self, last: Scores | None, keeps_best: bool) -> tuple[int, Scores | None]:
        done, best = self.progress.step, self.progress.best
        if last is None or best is None or best[0] == done:
            return done, last
        if not keeps_best:
            if warning := self.best.warning(best, last):
                self.listener.note(warning)
            return done, last
        self.listener.status(f"kept      step {best[0]:,}, the best: {describe_scores(best[1])}")
        if best[0] == 0:
            self.listener.note("no step beat the model as it came, so --keep best saves that")
        self.best.restore()
        return best

    def _plot(self) -> None:
        try:
            self.log.plot()
        except OSError as error:
            self.listener.note(f"the plot was not written: {error}")

    def _evaluate(self) -> Scores | None:
        progress, started = self.progress, time.monotonic()
        scores = self.evaluator.scores(self._attend)
        if scores is None:
            return None
        self._require_finite(scores["loss"], f"the held-out loss after step {progress.step}")
        progress.evaluated_step = progress.step
        progress.evaluation_seconds = time.monotonic() - started
        progress.best = self.best.consider(progress.best, progress.step, scores)
        self.log.add({"step": progress.step} | {f"eval_{k}": v for k, v in scores.items()})
        self.listener.status(f"held out  {describe_scores(scores)} after step {progress.step:,}")
        self.listener.evaluated(progress.step, scores)
        return scores

    def _numbers(self) -> Iterator[int]:
        """The numbers of the steps to take. Under `--time`, each step moves the last."""
        self._schedule_checkpoint(self.trainer.checkpoint_bytes() / DISK_BYTES_A_SECOND)
        self._tick()
        self._training = True
        self._fit_to_clock()
        self.listener.begin(self.progress.step, self.recipe.schedule.steps)
        while self.progress.step < self.recipe.schedule.steps:
            yield self.progress.step + 1
            self._tick()
            if self.progress.step < self.recipe.schedule.steps:
                self._fit_to_clock()

    def _train(self, numbers: Iterator[int], save_every: int | None) -> None:
        try:
            for number in numbers:
                step = self._step(number)
                self.log.add(asdict(step))
                try:
                    if self.recipe.evaluates_at(number, self.progress.evaluated_step):
                        self._evaluate()
                    if save_every and (
                        number % save_every == 0 or number == self.recipe.schedule.steps
                    ):
                        self._save()
                finally:
                    self.listener.step(step)
                self._attend()
            if save_every and self.progress.step:
                self._save()
        finally:
            self.listener.end()

    def _step(self, number: int) -> Step:
        started = time.perf_counter()
        batch, lr = self.trainer.sizes.trees[number - 1], self.recipe.schedule.at(number)
        self._consistent = False
        try:
            loss, norm, positions = self.trainer.step(batch, lr)
        except wherry.BudgetError:
            self._consistent = True
            raise
        self._require_finite(loss, f"the loss of step {number}")
        self._require_finite(norm or 0.0, f"the gradient's norm in step {number}")
        self._consistent, self.progress.step = True, number
        seconds = time.perf_counter() - started
        return Step(number, loss, seconds, lr, norm, batch.tokens, positions)

    def _tick(self) -> None:
        passed = time.monotonic() - self.clock
        self.clock += passed
        self.progress.seconds += passed
        self.progress.training_seconds += passed * self._training

    def _fit_to_clock(self) -> None:
        progress = self.progress
        if self.recipe.seconds is None or not progress.training_seconds:
            return
        weights = sum(p.nbytes for p in self.trainer.model.parameters())
        spent = progress.seconds + progress.evaluation_seconds + weights / DISK_BYTES_A_SECOND
        times = self.trainer.ranks.gather([spent, progress.training_seconds / progress.step])[0]
        self.recipe.fit_to_clock(progress.step, *times)
        self.listener.expect(self.recipe.schedule.steps)

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            advice = "Try a lower --lr." if self.progress.step else "Check the model's weights."
            raise FloatingPointError(f"{what} is not finite ({value}). {self._kept()} {advice}")

    def _kept(self) -> str:
        if self.saved_step is None:
            return "Nothing was saved."
        return f"The checkpoint of step {self.saved_step} is unchanged."

    def _save(self) -> None:
        if self.saved_step == self.progress.step:
            return
        trainer, started = self.trainer, time.monotonic()
        self._tick()
        extra = asdict(self.progress) | {"task": trainer.task.state}
        # The arena may fill the budget, and saving needs a little room of its own.
        wherry.memory.trim()
        trainer.ranks.checkpoints.save(
            self.folder, trainer.model, trainer.optimizer, extra=extra, frozen=False
        )
        self.saved_step = self.progress.step
        self._plot()
        self._schedule_checkpoint(time.monotonic() - started)

    def _schedule_checkpoint(self, takes: float) -> None:
        wait = max(CHECKPOINT_SECONDS, takes / CHECKPOINT_TIME_SHARE)
        self._checkpoint_due = time.monotonic() + wait

    def _attend(self) -> None:
        """Stops if any rank has had a signal, and saves if the leader's clock says so."""
        due = time.monotonic() >= self._checkpoint_due
        signals, dues = zip(*self.trainer.ranks.gather([self.stop.signal, due]))
        for signal in filter(None, signals):
            if not self.progress.step:
                raise Interrupted("stopped before the first step", signal)
            self._save()
            raise Interrupted(f"stopped after step {self.progress.step}, {self._advice()}", signal)
        if dues[0]:
            started = time.monotonic()
            try:
                self._save()
            except OSError as error:
                # Nobody asked for this checkpoint, and the model may still fit at the end.
                self.listener.note(f"no checkpoint was saved, and training goes on: {error}")
            self._schedule_checkpoint(time.monotonic() - started)

    def _advice(self) -> str:
        return (
            f"and saved a checkpoint in {self.folder.parent}. "
            "Run the same command with --resume to go on."
        )

    def rescue(self, error: BaseException) -> bool:
        """Saves a checkpoint if it can, and says whether. The error gets a note of what is left."""
        if self._consistent and self.progress.step:
            with suppress(OSError, MemoryError):
                self._save()
        if self.saved_step == self.progress.step:
            error.add_note(f"  It stopped after step {self.progress.step}, {self._advice()}")
            return True
        resume = "" if self.saved_step is None else " --resume goes on from there."
        error.add_note(f"  {self._kept()}{resume}")
        return False

    @contextmanager
    def _rescuing(self) -> Iterator[None]:
        """For errors that leave the weights whole, such as a closed pipe or a full disk."""
        try:
            yield
        except (OSError, MemoryError, wherry.BudgetError) as error:
            # The other ranks do not know of the error, and a checkpoint needs them all.
            if self.trainer.ranks.size == 1 and self.progress.step:
                self.rescue(error)
            raise
