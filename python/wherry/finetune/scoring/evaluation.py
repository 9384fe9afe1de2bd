"""`wherry eval`: a model's scores on a file, beside its base model's."""

from __future__ import annotations

import numpy as np

import wherry
from wherry.finetune.data import Dataset, Split
from wherry.finetune.data.dataset import fill
from wherry.finetune.data.files import TEST
from wherry.finetune.events import Listener
from wherry.finetune.options import Options
from wherry.finetune.planning.recipe import choose_length
from wherry.finetune.scoring.report import Evaluation, Wrong
from wherry.finetune.scoring.session import Session
from wherry.finetune.tasks.base import Mistake
from wherry.finetune.training.evaluator import Scores
from wherry.models.loading import outline, settle
from wherry.models.source import Source

# Enough of a wrong answer to see how it goes wrong.
_SHOWN_TOKENS = 48


def _base(session: Session, dataset: Dataset) -> Source | None:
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
    evaluator = session.evaluator(source, dataset, dataset.held_out)
    if is_base:
        session.task.start(dataset, lambda _: evaluator.results())
    return evaluator.scores() or {}


def _wrong(session: Session, dataset: Dataset, mistakes: list[Mistake]) -> list[Wrong]:
    store = dataset.held_out.store
    examples = [store.sequences(e) for e in store.entries(np.array([m.number for m in mistakes]))]
    if all(mistake.answer for mistake in mistakes):
        session.let_go()
        decode = session.tokenizer.backend.decode
        texts = (" | ".join(decode(ids.tolist()) for ids, _, _ in parts) for parts in examples)
        return [Wrong(text, m.expected, m.answer) for text, m in zip(texts, mistakes)]
    prompts, wanted = [], []
    for ((ids, trained, _),) in examples:
        # The last of the assistant's turns.
        end = int(trained.nonzero()[0][-1]) + 1
        start = int((~trained[:end]).nonzero()[0][-1]) + 1
        prompts.append(ids[:start].tolist())
        wanted.append(ids[start:end].tolist())
    stop_ids = session.stop_ids
    try:
        answerer = session.answerer(dataset, max(map(len, prompts)) + _SHOWN_TOKENS)
    except wherry.BudgetError:
        session.listener.note("no wrong answer is shown, to stay within the budget")
        return []
    given = [answer.ids for answer in answerer.answer(prompts, stop_ids, _SHOWN_TOKENS)]
    del answerer
    session.let_go()
    decode = session.tokenizer.backend.decode
    found = (Wrong(*map(decode, triple)) for triple in zip(prompts, wanted, given))
    # A chat may have gone wrong in an earlier turn.
    return [wrong for wrong in found if wrong.expected != wrong.answer]


def evaluate(options: Options, listener: Listener) -> Evaluation:
    session = Session(options, listener, inherited=("precision", "length", "beta"))
    task, source = session.task, session.source
    encoder = session.encoder(task.encoder, choose_length(task, source))
    store = fill(encoder, "--data", encoder.options.data, TEST, task.options.offload)
    nothing, everything = Split(store, range(0), 0, 0), Split.whole(store)
    notes = encoder.notes.lines()
    with Dataset(nothing, everything, notes, encoder.cut, tuple(encoder.labels)) as dataset:
        task.inspect(dataset, session.tokenizer)
        session.done_reading()
        task.outline(source, dataset, "auto")
        for note in dataset.notes:
            listener.note(note)
        base, base_scores = _base(session, dataset), None
        task.has_base = base is not None
        if base is not None:
            listener.status(f"scoring   {base.name}, the base model")
            base_scores = _scores(session, base, dataset, True)
        elif task.needs_base:
            listener.note("there is no base model, so pairs are ranked by their likelihood alone")
        listener.status(f"scoring   {options.model}")
        scores = _scores(session, source, dataset, base is None)
        wrong = _wrong(session, dataset, task.mistakes) if task.mistakes else []
        name, peak = base and base.name, wherry.memory.resident_peak()
        return Evaluation(
            task.options.task, len(store), scores, name, base_scores, wrong, task.remarks, peak
        )
