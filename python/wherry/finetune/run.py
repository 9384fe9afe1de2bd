"""A fine-tuning run from start to finish."""

from __future__ import annotations

import math
import os
import time
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any

import wherry
from wherry import checkpoint
from wherry.checkpoint import CheckpointError
from wherry.finetune import profiling, space
from wherry.finetune.curves import Curves, load_tensorboard
from wherry.finetune.events import Interrupted, Listener, Result, Step
from wherry.finetune.identity import compare, identify
from wherry.finetune.job import Job
from wherry.finetune.output import Output
from wherry.finetune.peers import Peers
from wherry.finetune.preparation import Prepared, prepared
from wherry.finetune.sample import sample
from wherry.finetune.signals import StopRequest, stop_requests
from wherry.models.loading import load_weights
from wherry.models.lora import reset_lora


def run(job: Job, listener: Listener, peers: Peers) -> Result:
    if job.tensorboard:
        load_tensorboard()
    if Path(job.model).is_dir() and Path(job.model).resolve() == Path(job.out).resolve():
        raise ValueError("--out is the folder of --model, which it would replace. Give another.")
    with peers.claim(Path(job.out)) as output:
        if job.profile is not None:
            profiling.check_path(job.profile)
        saved = peers.share(_saved_run(job, output, listener))
        # Some chat templates write the date, which must stay that of the run's first day.
        earlier = saved or (output.finished if job.resume else None)
        today = date.fromisoformat(earlier["identity"]["today"]) if earlier else None
        with prepared(job, listener, output.folder, today) as ready:
            for line in ready.summary():
                listener.status(line)
            if job.eval_every and not len(ready.dataset.held_out):
                listener.note("--eval-every has nothing to evaluate, since no example is held out")
            space.check(peers.own_needs(space.needs(ready)), job, listener)
            identity = identify(ready)
            peers.require_same(identity)
            if job.resume and saved is None and output.finished is not None:
                return _finished_result(output, output.finished, identity, listener)
            training = _Run(ready, output, identity, listener, peers)
            training.load(saved)
            peers.part_streams(job.seed)
            return training.complete()


def _saved_run(job: Job, output: Output, listener: Listener) -> dict[str, Any] | None:
    """The checkpoint's account of the run to go on with, if there is one."""
    if not checkpoint.exists(output.checkpoint):
        if job.resume and output.finished is None:
            listener.note(
                f"{job.out} holds no checkpoint yet, so the run starts from its first step"
            )
        return None
    if job.resume:
        saved = checkpoint.peek(output.checkpoint)
        if not {"step", "identity", "eval_loss_before"} <= saved.keys():
            raise CheckpointError(f"{output.checkpoint} was not written by wherry finetune")
        return saved
    if output.finished is None and not job.restart:
        raise FileExistsError(
            f"{job.out} holds the checkpoint of an unfinished run. "
            "Add --resume to go on with it, or --restart to discard it."
        )
    return None


def _finished_result(
    output: Output, record: dict[str, Any], identity: dict[str, Any], listener: Listener
) -> Result:
    if changes := compare(record["identity"], identity, output.folder):
        raise CheckpointError(
            f"the run in {output.folder} finished without --save-every, so it kept no checkpoint "
            f"({changes[0]}). To train it further, give it as --model, with a new --out."
        )
    listener.note(f"the run in {output.folder} has already finished")
    return replace(Result(**record["result"]), out=str(output.folder))


class _Run:
    def __init__(
        self,
        ready: Prepared,
        output: Output,
        identity: dict[str, Any],
        listener: Listener,
        peers: Peers,
    ) -> None:
        self.ready, self.output, self.identity, self.listener = ready, output, identity, listener
        self.job, self.trainer, self.peers = ready.job, ready.fit.trainer, peers
        self.done = 0
        self.saved_step: int | None = None
        self.loss_before: float | None = None
        self.stop = StopRequest()

    def load(self, saved: dict[str, Any] | None) -> None:
        """Fills the model, and the optimizer too if the run is resumed."""
        model = self.ready.model
        if saved is None:
            wherry.manual_seed(self.job.seed)
            load_weights(model)
            reset_lora(model)
            checkpoint.remove(self.output.checkpoint)
            return
        for change in compare(saved["identity"], self.identity, self.output.folder):
            self.listener.note(change)
        if saved["step"] > self.ready.schedule.steps:
            raise CheckpointError(
                f"the checkpoint is at step {saved['step']}, "
                f"past the {self.ready.schedule.steps} steps asked for"
            )
        self.peers.load(self.output.checkpoint, self.trainer)
        if model.lora is not None:
            load_weights(model)
        self.done = self.saved_step = saved["step"]
        self.loss_before = saved["eval_loss_before"]
        self.listener.status(f"resumed   after step {self.done:,}")

    def complete(self) -> Result:
        job, ready = self.job, self.ready
        self.output.begin()
        with Curves(self.output.folder, self.saved_step, job.tensorboard) as curves:
            if self.saved_step is None:
                self.loss_before = self._evaluate(curves)
            with stop_requests() as self.stop:
                self._train(curves)
                loss_after = self._evaluate(curves)
                curves.plot()
                self.trainer.optimizer.state.clear()
                wherry.memory.trim()
                self.output.publish(ready.model, ready.tokenizer)
                result = Result(
                    tokens=ready.dataset.tokens,
                    eval_loss_before=self.loss_before,
                    eval_loss_after=loss_after,
                    peak_bytes=wherry.memory.resident_peak(),
                    predicted_peak_bytes=ready.peak_bytes,
                    budget_bytes=ready.budget,
                    steps=self.done,
                    out=os.fspath(job.out),
                )
                self.output.finish({"identity": self.identity, "result": asdict(result)})
                if not job.save_every:
                    checkpoint.remove(self.output.checkpoint)
        text = sample(ready, self.listener) if job.sample and self.stop.signal is None else None
        return replace(result, sample=text, peak_bytes=wherry.memory.resident_peak())

    def _train(self, curves: Curves) -> None:
        job, last = self.job, self.ready.schedule.steps
        self.listener.begin(self.done, last)
        try:
            numbers = range(self.done + 1, last + 1)
            with profiling.profiled(numbers, job.profile, self.listener) as steps:
                for number in steps:
                    step = self._step(number)
                    curves.add(asdict(step))
                    try:
                        if job.eval_every and number % job.eval_every == 0 and number < last:
                            self._evaluate(curves)
                        if job.save_every and (number % job.save_every == 0 or number == last):
                            self._save(curves)
                    finally:
                        self.listener.step(step)
                    self._stop_if_asked(curves)
        finally:
            self.listener.end()

    def _step(self, number: int) -> Step:
        started = time.perf_counter()
        batch, lr = self.ready.batches[number - 1], self.ready.schedule.at(number)
        loss, norm = self.trainer.step(batch, lr)
        self._require_finite(loss, f"the loss of step {number}")
        self._require_finite(norm or 0.0, f"the gradient's norm in step {number}")
        self.done = number
        return Step(number, loss, time.perf_counter() - started, lr, norm, batch.tokens)

    def _evaluate(self, curves: Curves) -> float | None:
        total, count = 0.0, 0
        for batch in self.ready.held_out:
            self._stop_if_asked(curves)
            total += self.trainer.evaluate(batch)
            count += batch.trained
        if not count:
            return None
        self._require_finite(total, f"the held-out loss after step {self.done}")
        curves.add({"step": self.done, "eval_loss": total / count})
        self.listener.status(f"held out  loss {total / count:.4f} after step {self.done:,}")
        return total / count

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            kept = "Nothing was saved."
            if self.saved_step is not None:
                kept = f"The checkpoint of step {self.saved_step} is unchanged."
            advice = "Try a lower --lr." if self.done else "Check the model's weights."
            raise FloatingPointError(f"{what} is not finite ({value}). {kept} {advice}")

    def _save(self, curves: Curves) -> None:
        if self.saved_step == self.done:
            return
        extra = {"step": self.done, "identity": self.identity, "eval_loss_before": self.loss_before}
        # The arena may fill the budget, and saving needs a little room of its own.
        wherry.memory.trim()
        self.peers.save(self.output.checkpoint, self.trainer, extra)
        self.saved_step = self.done
        curves.plot()

    def _stop_if_asked(self, curves: Curves) -> None:
        if (signal := self.peers.stop_signal(self.stop.signal)) is not None:
            self._save(curves)
            raise Interrupted(
                f"stopped after step {self.done}, and saved a checkpoint in {self.job.out}. "
                "Run the same command with --resume to go on.",
                signal,
            )
