"""A fine-tuning run from start to finish."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any

import wherry
from wherry import checkpoint
from wherry.checkpoint import CheckpointError
from wherry.finetune.events import Listener, Result
from wherry.finetune.options import Options
from wherry.finetune.output.curves import Curves, load_tensorboard
from wherry.finetune.output.folder import Output, claimed
from wherry.finetune.output.sample import sample
from wherry.finetune.planning import space
from wherry.finetune.preparation import Prepared, own_part, prepared
from wherry.finetune.training import profiling
from wherry.finetune.training.identity import compare, facts, identify
from wherry.finetune.training.loop import Loop
from wherry.finetune.training.signals import stop_requests
from wherry.models.lora import reset_lora


def run(options: Options, listener: Listener) -> Result:
    with ExitStack() as stack:
        job, listener, ranks = stack.enter_context(own_part(options, listener))
        _check_paths(job)
        # The other ranks keep their logs aside, so that only rank 0 touches --out.
        folder = job.out if ranks.leads else stack.enter_context(tempfile.TemporaryDirectory())
        output = stack.enter_context(claimed(Path(folder)))
        saved, finished = ranks.gather([_saved_run(job, output, listener), output.finished])[0]
        # Some chat templates write the date, which must stay that of the run's first day.
        earlier = saved or (finished if job.resume else None)
        today = date.fromisoformat(earlier["identity"]["today"]) if earlier else None
        ready = stack.enter_context(prepared(job, listener, ranks, output.folder, today))
        for line in ready.summary():
            listener.status(line)
        if job.eval_every and not len(ready.dataset.held_out):
            listener.note("--eval-every has nothing to evaluate, since no example is held out")
        space.check(ready.disk_needs(), bool(job.save_every), listener)
        model, today = ready.trainer.model, ready.tokenizer.today
        identity = identify(job, model, ready.dataset, ready.length, ready.schedule, today)
        timing = {"--save-every": job.save_every, "--eval-every": job.eval_every}
        ranks.require_same(facts(identity) | timing)
        if earlier and not saved:
            return _finished_result(Path(job.out), earlier, identity, listener)
        _load(ready, output, saved, identity, listener)
        return _complete(ready, output, saved, identity, listener)


def _check_paths(job: Options) -> None:
    if job.tensorboard:
        load_tensorboard()
    if job.profile is not None:
        profiling.check_path(job.profile)
    if Path(job.model).is_dir() and Path(job.model).resolve() == Path(job.out).resolve():
        raise ValueError("--out is the folder of --model, which it would replace. Give another.")


def _saved_run(job: Options, output: Output, listener: Listener) -> dict[str, Any] | None:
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
    folder: Path, record: dict[str, Any], identity: dict[str, Any], listener: Listener
) -> Result:
    if changes := compare(record["identity"], identity, folder):
        raise CheckpointError(
            f"the run in {folder} finished without --save-every, so it kept no checkpoint "
            f"({changes[0]}). To train it further, give it as --model, with a new --out."
        )
    listener.note(f"the run in {folder} has already finished")
    return replace(Result(**record["result"]), out=str(folder))


def _load(
    ready: Prepared,
    output: Output,
    saved: dict[str, Any] | None,
    identity: dict[str, Any],
    listener: Listener,
) -> None:
    """Fills the model, and the optimizer too if the run is resumed."""
    job, trainer, model = ready.options, ready.trainer, ready.trainer.model
    if saved is None:
        wherry.manual_seed(job.seed)
        trainer.task.load(model)
        reset_lora(model)
        checkpoint.remove(output.checkpoint)
    else:
        for change in compare(saved["identity"], identity, job.out):
            listener.note(change)
        if saved["step"] > ready.schedule.steps:
            raise CheckpointError(
                f"the checkpoint is at step {saved['step']}, "
                f"past the {ready.schedule.steps} steps asked for"
            )
        if model.lora is not None:
            trainer.task.load(model)
        trainer.ranks.checkpoints.load(output.checkpoint, model, trainer.optimizer)
        listener.status(f"resumed   after step {saved['step']:,}")
    trainer.ranks.part_streams(job.seed)


def _complete(
    ready: Prepared,
    output: Output,
    saved: dict[str, Any] | None,
    identity: dict[str, Any],
    listener: Listener,
) -> Result:
    job, trainer, step = ready.options, ready.trainer, saved["step"] if saved else None
    output.begin()
    with Curves(output.folder, step, job.tensorboard) as curves:
        account = (saved or {}) | {"identity": identity}
        data = ready.batches, ready.held_out, ready.schedule
        loop = Loop(trainer, *data, listener, curves, output.checkpoint, account, step or 0, step)
        if saved is None:
            account["eval_loss_before"] = loop.evaluate()
        with stop_requests() as loop.stop:
            numbers = range(loop.done + 1, ready.schedule.steps + 1)
            with profiling.profiled(numbers, job.profile, listener) as steps:
                loop.train(steps, job.save_every, job.eval_every)
            loss_after = loop.evaluate()
            curves.plot()
            trainer.optimizer.state.clear()
            wherry.memory.trim()
            if trainer.ranks.leads:
                output.publish(lambda to: trainer.task.save(trainer.model, ready.tokenizer, to))
            result = Result(
                tokens=ready.dataset.tokens,
                eval_loss_before=account["eval_loss_before"],
                eval_loss_after=loss_after,
                peak_bytes=wherry.memory.resident_peak(),
                predicted_peak_bytes=ready.peak_bytes,
                budget_bytes=ready.budget,
                steps=loop.done,
                out=os.fspath(job.out),
            )
            output.finish({"identity": identity, "result": asdict(result)})
            if not job.save_every:
                checkpoint.remove(output.checkpoint)
    if not job.sample or loop.stop.signal is not None:
        return result
    spare = 0 if trainer.on_disk else ready.budget - ready.tokenizer_bytes
    text = sample(trainer.model, ready.tokenizer, ready.dataset, spare, job.seed)
    if text is None:
        listener.status("sample    none, to stay within the budget")
    return replace(result, sample=text, peak_bytes=wherry.memory.resident_peak())
