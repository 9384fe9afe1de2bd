"""The steps of a run, with its evaluations and checkpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import wherry
from wherry.finetune.data import Batches
from wherry.finetune.events import Interrupted, Listener, Step
from wherry.finetune.planning.recipe import Schedule
from wherry.finetune.training.signals import StopRequest
from wherry.finetune.training.trainer import Trainer


class Log(Protocol):
    def add(self, row: Mapping[str, Any]) -> None: ...
    def plot(self) -> None: ...


@dataclass
class Loop:
    trainer: Trainer
    batches: Batches
    held_out: Batches
    schedule: Schedule
    listener: Listener
    log: Log
    #: The checkpoint's folder, and what it keeps beside the step.
    folder: Path
    account: dict[str, Any]
    done: int = 0
    saved_step: int | None = None
    stop: StopRequest = field(default_factory=StopRequest)

    def train(self, numbers: Iterable[int], save_every: int | None, eval_every: int | None) -> None:
        last = self.schedule.steps
        self.listener.begin(self.done, last)
        try:
            for number in numbers:
                step = self._step(number)
                self.log.add(asdict(step))
                try:
                    if eval_every and number % eval_every == 0 and number < last:
                        self.evaluate()
                    if save_every and (number % save_every == 0 or number == last):
                        self.save()
                finally:
                    self.listener.step(step)
                self._stop_if_asked()
        finally:
            self.listener.end()

    def _step(self, number: int) -> Step:
        started = time.perf_counter()
        batch, lr = self.batches[number - 1], self.schedule.at(number)
        loss, norm = self.trainer.step(batch, lr)
        self._require_finite(loss, f"the loss of step {number}")
        self._require_finite(norm or 0.0, f"the gradient's norm in step {number}")
        self.done = number
        return Step(number, loss, time.perf_counter() - started, lr, norm, batch.tokens)

    def evaluate(self) -> float | None:
        total, weight = 0.0, 0
        for batch in self.held_out:
            self._stop_if_asked()
            total += self.trainer.evaluate(batch)
            weight += self.trainer.task.weight(batch)
        if not weight:
            return None
        self._require_finite(total, f"the held-out loss after step {self.done}")
        self.log.add({"step": self.done, "eval_loss": total / weight})
        self.listener.status(f"held out  loss {total / weight:.4f} after step {self.done:,}")
        return total / weight

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            kept = "Nothing was saved."
            if self.saved_step is not None:
                kept = f"The checkpoint of step {self.saved_step} is unchanged."
            advice = "Try a lower --lr." if self.done else "Check the model's weights."
            raise FloatingPointError(f"{what} is not finite ({value}). {kept} {advice}")

    def save(self) -> None:
        if self.saved_step == self.done:
            return
        trainer, extra = self.trainer, self.account | {"step": self.done}
        # The arena may fill the budget, and saving needs a little room of its own.
        wherry.memory.trim()
        trainer.ranks.checkpoints.save(
            self.folder, trainer.model, trainer.optimizer, extra=extra, frozen=False
        )
        self.saved_step = self.done
        self.log.plot()

    def _stop_if_asked(self) -> None:
        for signal in filter(None, self.trainer.ranks.gather(self.stop.signal)):
            self.save()
            raise Interrupted(
                f"stopped after step {self.done}, and saved a checkpoint in {self.folder.parent}. "
                "Run the same command with --resume to go on.",
                signal,
            )
