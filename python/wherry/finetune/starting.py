"""Where a run starts: from the model as it came, or from an earlier run in `--out`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import wherry
from wherry import checkpoint
from wherry.checkpoint import CheckpointError
from wherry.finetune.data import Split
from wherry.finetune.events import Listener, Result
from wherry.finetune.fitting import Fit, in_order
from wherry.finetune.output.folder import Output
from wherry.finetune.preparation import Prepared
from wherry.finetune.tasks.base import Results
from wherry.finetune.training.evaluator import Evaluator
from wherry.finetune.training.identity import Identity, compare
from wherry.finetune.training.loop import Progress
from wherry.models.lora import reset_lora


@dataclass(frozen=True)
class Earlier:
    """The run that `--resume` goes on with: its checkpoint's account, or else its result."""

    record: dict[str, Any]

    @property
    def finished(self) -> bool:
        return "result" in self.record

    @property
    def precision(self) -> str:
        return str(self.record["identity"]["free"]["--precision"])

    @property
    def today(self) -> date:
        """Some chat templates write the date, which must stay that of the run's first day."""
        return date.fromisoformat(self.record["identity"]["today"])

    @property
    def rows(self) -> tuple[int, ...]:
        """Those of the head that it trains beside its adapters."""
        return tuple(self.record["identity"].get("rows", ()))


def earlier_record(
    output: Output, resume: bool, restart: bool, listener: Listener
) -> dict[str, Any] | None:
    """Refuses to start anew over an unfinished run, unless told to."""
    folder, saved = output.folder, checkpoint.exists(output.checkpoint)
    if not resume:
        if saved and output.finished is None and not restart:
            raise FileExistsError(
                f"{folder} holds the checkpoint of an unfinished run. "
                "Add --resume to go on with it, or --restart to discard it."
            )
        return None
    if not saved:
        if output.finished is None:
            listener.note(
                f"{folder} holds no checkpoint yet, so the run starts from its first step"
            )
        return output.finished
    record = checkpoint.peek(output.checkpoint)
    if not {"step", "identity", "eval_loss_before"} <= record.keys():
        raise CheckpointError(f"{output.checkpoint} was not written by wherry finetune")
    return record


def result_of(earlier: Earlier, identity: Identity, out: str | os.PathLike[str]) -> Result:
    """Of a finished run, if this job asks for nothing more."""
    if changes := compare(earlier.record["identity"], identity, out):
        raise CheckpointError(
            f"the run in {out} finished without --save-every, so it kept no checkpoint "
            f"({changes[0]}). To train it further, give it as --model, with a new --out."
        )
    return replace(Result(**earlier.record["result"]), out=os.fspath(out))


def load_base(ready: Prepared, fit: Fit, listener: Listener) -> None:
    """The weights that training starts from, and whatever the task wants to know of them."""
    model, task, job, ranks = fit.trainer.model, ready.task, ready.options, ready.ranks

    def evaluate(split: Split) -> Results:
        trees = in_order(split, job.batch, model.shares_prefixes, ranks)
        evaluator = Evaluator(model, task, trees, ranks, ready.budget, fit.offload)
        evaluator.sizes.check_largest()
        return evaluator.results()

    wherry.manual_seed(job.seed)
    task.load(model)
    reset_lora(model)
    if task.needs_base:
        listener.status("scoring   the examples with the model as it came")
        trees = fit.trainer.sizes.trees
        task.start(replace(ready.dataset, train=trees.batches.reached(len(trees))), evaluate)


def resume(
    ready: Prepared,
    fit: Fit,
    earlier: Earlier,
    identity: Identity,
    output: Output,
    listener: Listener,
) -> Progress:
    """Loads the checkpoint, if this job can go on from it."""
    saved, trainer, task, steps = earlier.record, fit.trainer, ready.task, fit.recipe.asked.steps
    for change in compare(saved["identity"], identity, ready.options.out):
        listener.note(change)
    if saved["step"] > steps:
        raise CheckpointError(
            f"the checkpoint is at step {saved['step']}, past the {steps} steps asked for"
        )
    steps_then = saved["identity"]["free"]["--steps"]
    reaches_more = task.needs_base and steps_then < min(steps, fit.recipe.epoch)
    if reaches_more:
        load_base(ready, fit, listener)
    elif not all(p.requires_grad for p in trainer.model.parameters()):
        task.load(trainer.model)
    extra = ready.ranks.checkpoints.load(output.checkpoint, trainer.model, trainer.optimizer)
    if not reaches_more:
        task.state = extra.get("task", {})
    listener.status(f"resumed   after step {saved['step']:,}")
    return Progress.of(extra | {"identity": identity})
