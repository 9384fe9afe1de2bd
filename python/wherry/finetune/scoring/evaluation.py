"""`wherry eval`: a model's scores on a file, beside its base model's."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial

import wherry
from wherry.finetune.data import Dataset
from wherry.finetune.events import Listener
from wherry.finetune.options import Options
from wherry.finetune.planning.budget import require_all
from wherry.finetune.planning.recipe import choose_length
from wherry.finetune.scoring.mistakes import wrong_answers
from wherry.finetune.scoring.report import Evaluation
from wherry.finetune.scoring.session import Session
from wherry.finetune.training.evaluator import Scores
from wherry.models.loading import outline, settle
from wherry.models.source import Source


def _base(session: Session) -> Source | None:
    """The model that this one was trained from, if it is at hand and can do the task."""
    source = session.source
    name = session.run.get("model") or (source.name if source.adapter else None)
    if name is None:
        return None
    try:
        base = Source(name)
        settle(base)
        base.download()
    except (OSError, ValueError) as error:
        session.listener.note(f"the base model is left out: {error}")
        return None
    classes = (outline(each, dtype="auto").config.head.labels for each in (base, source))
    return base if len({frozenset(names) for names in classes}) == 1 else None


def _scores(session: Session, source: Source, dataset: Dataset, is_base: bool) -> Scores:
    evaluator = session.evaluator(source, dataset)
    counted = partial(session.counter, "scored", len(dataset.held_out), evaluator.sizes.trees.rows)
    if is_base:
        session.task.start(dataset, lambda _: evaluator.results(counted()))
    return evaluator.scores(counted()) or {}


def evaluate(options: Options, listener: Listener) -> Evaluation:
    session = Session(options, listener, inherited=("precision", "length", "beta"))
    task, source = session.task, session.source
    encoder = session.encoder(task.encoder, choose_length(task, source))
    with ExitStack() as stack:
        dataset, rows = session.read(encoder, options.offload, stack)
        base, base_scores = _base(session), None
        task.has_base = base is not None
        if base is not None:
            # The two may differ in size, and a refusal must name what suits both.
            require_all(partial(session.check, each, dataset) for each in (source, base))
            listener.status(f"scoring   {base.name}, the base model")
            base_scores = _scores(session, base, dataset, True)
        elif task.needs_base:
            listener.note("there is no base model, so pairs are ranked by their likelihood alone")
        listener.status(f"scoring   {options.model}")
        scores = _scores(session, source, dataset, base is None)
        return Evaluation(
            task=task.options.task,
            examples=len(dataset.held_out),
            scores=scores,
            base_model=base.name if base else None,
            base=base_scores,
            wrong=wrong_answers(session, dataset, encoder, rows),
            remarks=task.remarks,
            peak_bytes=wherry.memory.resident_peak(),
        )
