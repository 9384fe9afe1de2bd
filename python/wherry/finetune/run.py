"""A fine-tuning run from start to finish."""

from __future__ import annotations

import gc
import os
import shlex
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any

import wherry
from wherry import checkpoint
from wherry.checkpoint import CheckpointError
from wherry.finetune import config_file
from wherry.finetune.data import Split
from wherry.finetune.events import Listener, Result, describe_scores
from wherry.finetune.fitting import in_order, placed
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.output.curves import Curves, load_tensorboard
from wherry.finetune.output.folder import BEST, OPTIONS, Output, claimed, save_elsewhere
from wherry.finetune.output.sample import sample
from wherry.finetune.planning import space
from wherry.finetune.preparation import Prepared, own_part, prepared
from wherry.finetune.tasks.base import Results, Task
from wherry.finetune.training import profiling
from wherry.finetune.training.best import Best
from wherry.finetune.training.evaluator import Evaluator, Scores
from wherry.finetune.training.identity import compare, facts, identify
from wherry.finetune.training.loop import Loop, Progress
from wherry.finetune.training.ranks import Ranks
from wherry.finetune.training.signals import StopRequest, stop_requests
from wherry.models import LanguageModel
from wherry.models.loading import settle
from wherry.models.lora import reset_lora
from wherry.models.source import Source

Record = dict[str, Any]

FEW_STEPS = 5


def run(options: Options, listener: Listener) -> Result:
    started = time.monotonic()
    with ExitStack() as stack:
        job, listener, ranks = stack.enter_context(own_part(options, listener))
        _check_paths(job)
        # The other ranks keep their logs aside, so that only rank 0 touches --out.
        folder = job.out if ranks.leads else stack.enter_context(tempfile.TemporaryDirectory())
        output = stack.enter_context(claimed(Path(folder)))
        saved, finished = ranks.gather([_saved_run(job, output, listener), output.finished])[0]
        earlier, today = saved or (finished if job.resume else None), None
        if earlier:
            # Some chat templates write the date, which must stay that of the run's first day.
            today = date.fromisoformat(earlier["identity"]["today"])
            job = job.completed({"precision": earlier["identity"]["free"]["--precision"]})
        ready = stack.enter_context(prepared(job, listener, ranks, output.folder, today))
        return _Run(ready, output, listener, started, earlier).complete(saved, earlier)


def _check_paths(job: Options) -> None:
    if job.tensorboard:
        load_tensorboard()
    if job.profile is not None:
        profiling.check_path(job.profile)
    _refuse_to_replace(job.model, job.out, "--model")


def _refuse_to_replace(model: PathArgument, out: PathArgument, what: str) -> None:
    if Path(model).is_dir() and Path(model).resolve() == Path(out).resolve():
        raise ValueError(f"--out is the folder of {what}, which it would replace. Give another.")


def _next_command(task: Task) -> str:
    model = f"--model {shlex.quote(os.fspath(task.options.out))}"
    if task.head == "generate":
        return f'wherry generate {model} "Your text"'
    return f"wherry predict {model} --data FILE --out answers.jsonl"


def _saved_run(job: Options, output: Output, listener: Listener) -> Record | None:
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


class _Run:
    def __init__(
        self,
        ready: Prepared,
        output: Output,
        listener: Listener,
        started: float,
        earlier: Record | None,
    ) -> None:
        self.ready, self.output, self.listener, self.started = ready, output, listener, started
        self.job, self.task, self.ranks = ready.options, ready.task, ready.ranks
        _refuse_to_replace(ready.source.name, self.job.out, "--model's base")
        settle(ready.source)
        awaited = ready.source.download_bytes and not earlier
        rows = earlier["identity"].get("rows", ()) if earlier else ready.untrained_rows()
        self.fit = ready.fit(tuple(rows))
        for line in ready.summary(self.fit):
            listener.status(line)
        space.check(ready.disk_needs(self.fit), bool(self.job.save_every), listener)
        ready.source.download()
        if awaited and (rows := ready.untrained_rows()):
            del self.fit
            self.fit = ready.fit(rows)
        for note in ready.notes(self.fit):
            listener.note(note)

    def complete(self, saved: Record | None, earlier: Record | None) -> Result:
        job, ready, output = self.job, self.ready, self.output
        identity = self._identity()
        if earlier and not saved:
            return self._finished_before(earlier, identity)
        progress = self._resume(saved, identity) if saved else self._start(identity)
        self.ranks.part_streams(job.seed)
        output.begin()
        config_file.write(output.folder / OPTIONS, job)
        with stop_requests() as stop:
            kept, scores = self._train_and_publish(progress, saved is not None, stop)
            predicted, on_disk = ready.peak_bytes(self.fit), self.fit.offload
            model = self.fit.trainer.model
            del self.fit
            if job.save_dtype not in ("auto", "float32") and self.ranks.leads and scores:
                del model
                model, scores = self._as_saved(on_disk)
            result = Result(
                tokens=ready.dataset.tokens,
                eval_loss_before=progress.eval_loss_before,
                eval_loss_after=scores["loss"] if scores else None,
                peak_bytes=wherry.memory.resident_peak(),
                predicted_peak_bytes=predicted,
                budget_bytes=ready.budget,
                steps=progress.step,
                out=os.fspath(job.out),
                kept_step=kept,
                scores_before=progress.scores_before,
                scores_after=scores,
            )
            output.finish({"identity": identity, "result": asdict(result)})
            if not job.save_every:
                checkpoint.remove(output.checkpoint)
                checkpoint.remove(output.folder / BEST)
        text = (
            self._sample(model, on_disk is not None) if job.sample and stop.signal is None else None
        )
        peak, command = wherry.memory.resident_peak(), _next_command(self.task)
        return replace(result, sample=text, next_command=command, peak_bytes=peak)

    def _identity(self) -> Record:
        job, ready, model = self.job, self.ready, self.fit.trainer.model
        schedule, today = self.fit.recipe.asked, ready.tokenizer.today
        identity = identify(job, model, ready.dataset, ready.length, schedule, today)
        timing = {"--save-every": job.save_every, "--eval-every": job.eval_every}
        self.ranks.require_same(facts(identity) | timing)
        return identity

    def _finished_before(self, record: Record, identity: Record) -> Result:
        folder = self.job.out
        if changes := compare(record["identity"], identity, folder):
            raise CheckpointError(
                f"the run in {folder} finished without --save-every, so it kept no checkpoint "
                f"({changes[0]}). To train it further, give it as --model, with a new --out."
            )
        self.listener.note(f"the run in {folder} has already finished")
        return replace(Result(**record["result"]), out=os.fspath(folder))

    def _load_base(self) -> None:
        model, ready = self.fit.trainer.model, self.ready

        def evaluate(split: Split) -> Results:
            trees = in_order(split, self.job.batch, model.shares_prefixes, self.ranks)
            own = Evaluator(model, self.task, trees, self.ranks, ready.budget, self.fit.offload)
            own.sizes.check_largest()
            return own.results()

        wherry.manual_seed(self.job.seed)
        self.task.load(model)
        reset_lora(model)
        if self.task.needs_base:
            self.listener.status("scoring   the examples with the model as it came")
            trees = self.fit.trainer.sizes.trees
            reached = trees.batches.reached(len(trees))
            self.task.start(replace(ready.dataset, train=reached), evaluate)

    def _start(self, identity: Record) -> Progress:
        self._load_base()
        checkpoint.remove(self.output.checkpoint)
        checkpoint.remove(self.output.folder / BEST)
        return Progress(identity)

    def _resume(self, saved: Record, identity: Record) -> Progress:
        trainer, steps = self.fit.trainer, self.fit.recipe.asked.steps
        for change in compare(saved["identity"], identity, self.job.out):
            self.listener.note(change)
        if saved["step"] > steps:
            raise CheckpointError(
                f"the checkpoint is at step {saved['step']}, past the {steps} steps asked for"
            )
        before = saved["identity"]["free"]["--steps"]
        reaches_more = self.task.needs_base and before < min(steps, self.fit.recipe.epoch)
        if reaches_more:
            self._load_base()
        elif not all(p.requires_grad for p in trainer.model.parameters()):
            self.task.load(trainer.model)
        extra = self.ranks.checkpoints.load(
            self.output.checkpoint, trainer.model, trainer.optimizer
        )
        self.task.state = self.task.state if reaches_more else extra.get("task", {})
        self.listener.status(f"resumed   after step {saved['step']:,}")
        return Progress.of(extra | {"identity": identity})

    def _train_and_publish(
        self, progress: Progress, resumed: bool, stop: StopRequest
    ) -> tuple[int, Scores | None]:
        """Returns the step whose weights were saved, and their scores."""
        job, fit, output = self.job, self.fit, self.output
        keeps_best = job.keep == "best" and self.ranks.leads
        best = Best(
            fit.trainer.model, self.task.score, output.folder / BEST if keeps_best else None
        )
        saved_step = progress.step if resumed else None
        with Curves(output.folder, saved_step, job.tensorboard) as curves:
            loop = Loop(
                *(fit.trainer, fit.evaluator, fit.recipe, self.listener, curves),
                *(output.checkpoint, best, progress, saved_step, self.started, stop),
            )
            with loop.rescuing():
                if not resumed:
                    progress.scores_before = before = loop.evaluate()
                    progress.eval_loss_before = before["loss"] if before else None
                steps_left = fit.recipe.asked.steps - progress.step
                with profiling.profiled(
                    loop.numbers(), steps_left, job.profile, self.listener
                ) as numbers:
                    loop.train(numbers, job.save_every)
                if progress.step < min(FEW_STEPS, fit.recipe.asked.steps):
                    self.listener.note(f"--time had room for only {progress.step} steps")
                kept = self._choose(loop, loop.evaluate())
                curves.plot()
            self._publish(loop)
        return kept

    def _choose(self, loop: Loop, last: Scores | None) -> tuple[int, Scores | None]:
        """Leaves the weights to save in the model."""
        done, best = loop.progress.step, loop.progress.best
        if last is None or best is None or best[0] == done:
            return done, last
        if self.job.keep == "last":
            if warning := loop.best.warning(best, last):
                self.listener.note(warning)
            return done, last
        self.listener.status(f"kept      step {best[0]:,}, the best: {describe_scores(best[1])}")
        if best[0] == 0:
            self.listener.note("no step beat the model as it came, so --keep best saves that")
        loop.best.restore()
        return best

    def _publish(self, loop: Loop) -> None:
        def save(folder: Path) -> None:
            self.task.save(self.fit.trainer.model, self.ready.saved_tokenizer, folder)

        wherry.memory.trim()
        failure = None
        try:
            if self.ranks.leads:
                self.output.publish(save)
        except (OSError, MemoryError) as error:
            failure = error
        if self.ranks.gather(failure is not None)[0]:
            failure = failure or OSError("rank 0 could not save the model")
            loop.rescue(failure)
            if self.ranks.leads and loop.saved_step != loop.progress.step:
                failure.add_note(f"  {save_elsewhere(save)}")
            raise failure

    def _as_saved(self, offload: PathArgument | None) -> tuple[LanguageModel, Scores | None]:
        """The saved model and its scores, which rounding has changed. Only rank 0 has the files."""
        ready, source = self.ready, Source(self.output.folder)
        gc.collect()
        wherry.memory.trim()
        model = placed(lambda: self.task.outline(source, ready.dataset, "auto"), offload)
        self.task.load(model)
        rows = -(-self.job.batch // self.ranks.size)
        trees = in_order(ready.dataset.held_out, rows, model.shares_prefixes, Ranks())
        evaluator = Evaluator(model, self.task, trees, Ranks(), ready.budget, offload)
        evaluator.sizes.check_largest()
        scores = evaluator.scores()
        self.listener.status(f"held out  {describe_scores(scores or {})} in {self.job.save_dtype}")
        return model, scores

    def _sample(self, model: LanguageModel, on_disk: bool) -> str | None:
        ready = self.ready
        if model.config.head.kind != "generate":
            return None
        model.zero_grad()
        gc.collect()
        wherry.memory.trim()
        spare = 0 if on_disk else ready.budget - ready.tokenizer_bytes
        text = sample(model, ready.tokenizer, ready.dataset, spare, self.job.seed)
        if text is None:
            self.listener.status("sample    none, to stay within the budget")
        return text
