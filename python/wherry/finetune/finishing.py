"""What follows the last step: saving the model, scoring what was saved, and trying it."""

from __future__ import annotations

import gc
import os
import shlex
from pathlib import Path

import wherry
from wherry.finetune.fitting import in_order, placed
from wherry.finetune.options import PathArgument
from wherry.finetune.output.folder import Output, save_elsewhere
from wherry.finetune.preparation import Prepared
from wherry.finetune.tasks.base import Task
from wherry.finetune.training.evaluator import Evaluator, Scores
from wherry.finetune.training.loop import Loop
from wherry.finetune.training.ranks import Ranks
from wherry.models import LanguageModel
from wherry.models.source import Source

# The code, plans and cache of generating, before it can tell whether it fits.
_SAMPLE_BYTES = 24 << 20


def publish(ready: Prepared, loop: Loop, output: Output) -> None:
    """If the model cannot be saved, a checkpoint is; failing that, the model goes elsewhere."""

    def save(folder: Path) -> None:
        ready.task.save(loop.trainer.model, ready.saved_tokenizer, folder)

    wherry.memory.trim()
    failure = None
    try:
        if ready.ranks.leads:
            output.publish(save)
    except (OSError, MemoryError) as error:
        failure = error
    if ready.ranks.gather(failure is not None)[0]:
        failure = failure or OSError("rank 0 could not save the model")
        if not loop.rescue(failure) and ready.ranks.leads:
            failure.add_note(f"  {save_elsewhere(save)}")
        raise failure


def release_memory() -> None:
    gc.collect()
    wherry.memory.trim()


def as_saved(
    ready: Prepared, folder: Path, offload: PathArgument | None
) -> tuple[LanguageModel, Scores | None]:
    """The saved model and its scores, which rounding has changed. Only rank 0 has the files."""
    release_memory()
    task, source = ready.task, Source(folder)
    model = placed(lambda: task.outline(source, ready.dataset, "auto"), offload)
    task.load(model)
    rows = -(-task.options.batch // ready.ranks.size)
    trees = in_order(ready.dataset.held_out, rows, model.shares_prefixes, Ranks())
    evaluator = Evaluator(model, task, trees, Ranks(), ready.budget, offload)
    evaluator.sizes.check_largest()
    return model, evaluator.scores()


def sample_within_budget(ready: Prepared, model: LanguageModel) -> str | None:
    model.zero_grad()
    release_memory()
    if wherry.memory.resident() + ready.tokenizer_bytes + _SAMPLE_BYTES > ready.budget:
        return None
    # Only now, so that a job at its least budget does not hold the code.
    from wherry.finetune.output.sample import sample

    try:
        return sample(model, ready.tokenizer, ready.dataset, ready.budget, ready.options.seed)
    except wherry.BudgetError:
        return None


def next_command(task: Task) -> str:
    model = f"--model {shlex.quote(os.fspath(task.options.out))}"
    if task.head == "generate":
        return f'wherry generate {model} "Your text"'
    return f"wherry predict {model} --data FILE --out answers.jsonl"
