"""A fine-tuning run from start to finish."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import wherry
from wherry.finetune import config_file, finishing, starting
from wherry.finetune.events import Listener, Result, describe_scores
from wherry.finetune.fitting import Fit
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.output.curves import Curves, load_tensorboard
from wherry.finetune.output.folder import OPTIONS, Output, claimed
from wherry.finetune.planning import space
from wherry.finetune.preparation import Prepared, own_part, prepared
from wherry.finetune.starting import Earlier
from wherry.finetune.training import profiling
from wherry.finetune.training.best import Best
from wherry.finetune.training.evaluator import Scores
from wherry.finetune.training.identity import Identity, facts, identify
from wherry.finetune.training.loop import Loop, Progress
from wherry.finetune.training.signals import StopRequest, stop_requests
from wherry.models.loading import settle


def run(options: Options, listener: Listener) -> Result:
    started = time.monotonic()
    with ExitStack() as stack:
        job, listener, ranks = stack.enter_context(own_part(options, listener))
        _check_paths(job)
        # The other ranks keep their logs aside, so that only rank 0 touches --out.
        folder = job.out if ranks.leads else stack.enter_context(tempfile.TemporaryDirectory())
        output = stack.enter_context(claimed(Path(folder)))
        record = ranks.gather(starting.earlier_record(output, job.resume, job.restart, listener))[0]
        earlier, today = None, None
        if record is not None:
            earlier = Earlier(record)
            job, today = job.completed({"precision": earlier.precision}), earlier.today
        ready = stack.enter_context(prepared(job, listener, ranks, output.folder, today))
        return _complete(ready, output, earlier, listener, started)


def _check_paths(job: Options) -> None:
    if job.tensorboard:
        load_tensorboard()
    if job.profile is not None:
        profiling.check_path(job.profile)
    _refuse_to_replace(job.model, job.out, "--model")


def _refuse_to_replace(model: PathArgument, out: PathArgument, what: str) -> None:
    if Path(model).is_dir() and Path(model).resolve() == Path(out).resolve():
        raise ValueError(f"--out is the folder of {what}, which it would replace. Give another.")


def _accept(ready: Prepared, earlier: Earlier | None, listener: Listener) -> Fit:
    """Refuses a job that would run out of memory or disk, and only then downloads its weights."""
    job, source = ready.options, ready.source
    _refuse_to_replace(source.name, job.out, "--model's base")
    settle(source)
    rows_unknown = source.download_bytes and earlier is None
    fit = ready.fit(ready.untrained_rows() if earlier is None else earlier.rows)
    for line in ready.summary(fit):
        listener.status(line)
    space.check(ready.disk_needs(fit), bool(job.save_every), listener)
    source.download()
    if rows_unknown and (rows := ready.untrained_rows()):
        del fit
        fit = ready.fit(rows)
    for note in ready.notes(fit):
        listener.note(note)
    return fit


def _identity(ready: Prepared, fit: Fit) -> Identity:
    job, schedule, today = ready.options, fit.recipe.asked, ready.tokenizer.today
    identity = identify(job, fit.trainer.model, ready.dataset, ready.length, schedule, today)
    timing = {"--save-every": job.save_every, "--eval-every": job.eval_every}
    ready.ranks.require_same(facts(identity) | timing)
    return identity


def _complete(
    ready: Prepared, output: Output, earlier: Earlier | None, listener: Listener, started: float
) -> Result:
    job = ready.options
    fit = _accept(ready, earlier, listener)
    identity = _identity(ready, fit)
    if earlier is None:
        starting.load_base(ready, fit, listener)
        output.remove_checkpoints()
        progress = Progress(identity)
    elif earlier.finished:
        result = starting.result_of(earlier, identity, job.out)
        listener.note(f"the run in {job.out} has already finished")
        return result
    else:
        progress = starting.resume(ready, fit, earlier, identity, output, listener)
    ready.ranks.part_streams(job.seed)
    output.begin()
    config_file.write(output.folder / OPTIONS, job)

    with stop_requests() as stop:
        kept, scores = _train(ready, fit, progress, output, listener, stop, started)
        predicted, offload, model = ready.peak_bytes(fit), fit.offload, fit.trainer.model
        # What follows has the memory of the optimizer, and then of the model.
        del fit
        if job.save_dtype not in ("auto", "float32") and ready.ranks.leads and scores:
            del model
            model, scores = finishing.as_saved(ready, output.folder, offload)
            listener.status(f"held out  {describe_scores(scores or {})} in {job.save_dtype}")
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
            output.remove_checkpoints()

    text = None
    if job.sample and ready.task.head == "generate" and stop.signal is None:
        # Each token would read all of a model that is on disk.
        text = finishing.sample_within_budget(ready, model) if offload is None else None
        if text is None:
            listener.status("sample    none, to stay within the budget")
    command = finishing.next_command(ready.task)
    return replace(
        result, sample=text, next_command=command, peak_bytes=wherry.memory.resident_peak()
    )


def _train(
    ready: Prepared,
    fit: Fit,
    progress: Progress,
    output: Output,
    listener: Listener,
    stop: StopRequest,
    started: float,
) -> tuple[int, Scores | None]:
    """Trains and saves the model. Returns the step whose weights it has, and their scores."""
    job, keeps_best = ready.options, ready.options.keep == "best"
    best_folder = output.best if keeps_best and ready.ranks.leads else None
    saved_step = progress.step or None
    with Curves(output.folder, saved_step, job.tensorboard) as curves:
        loop = Loop(
            trainer=fit.trainer,
            evaluator=fit.evaluator,
            recipe=fit.recipe,
            listener=listener,
            log=curves,
            folder=output.checkpoint,
            best=Best(fit.trainer.model, ready.task.score, best_folder),
            progress=progress,
            saved_step=saved_step,
            clock=started,
            stop=stop,
        )
        kept = loop.run(job.save_every, job.profile, keeps_best)
        finishing.publish(ready, loop, output)
    return kept
