"""The wrong answers that `wherry eval` shows, in the words of the file."""

from __future__ import annotations

import numpy as np

import wherry
from wherry.finetune.data import Dataset, Encoder
from wherry.finetune.scoring.report import Wrong
from wherry.finetune.scoring.rows import Spool
from wherry.finetune.scoring.session import Session
from wherry.finetune.tasks.base import Mistake, Quote

# Enough of a wrong answer to see how it goes wrong.
_SHOWN_TOKENS = 48


def _originals(
    encoder: Encoder, rows: Spool, numbers: set[int]
) -> dict[int, tuple[str, list[str]]]:
    """The place and the texts of each of these examples."""
    found, first = {}, 0
    for place, record, examples in rows:
        for number in numbers.intersection(range(first, first + examples)):
            layout = encoder.find(list(record))
            found[number] = place, encoder.quote(record, layout, place) if layout else [""]
        first += examples
    return found


def _generated(session: Session, dataset: Dataset, mistakes: list[Mistake]) -> list[Mistake]:
    """With the last of each chat's answers, and the model's."""
    store, prompts, wanted = dataset.held_out.store, [], []
    for entry in store.entries(np.array([mistake.number for mistake in mistakes])):
        ids, trained = store.read(entry)
        end = int(trained.nonzero()[0][-1]) + 1
        start = int((~trained[:end]).nonzero()[0][-1]) + 1
        prompts.append(ids[:start].tolist())
        wanted.append(ids[start:end].tolist())
    try:
        answerer = session.answerer(dataset, max(map(len, prompts)) + _SHOWN_TOKENS)
    except wherry.BudgetError:
        session.listener.note("no wrong answer is shown, to stay within the budget")
        return []
    given = [answer.ids for answer in answerer.answer(prompts, session.stop_ids, _SHOWN_TOKENS)]
    del answerer
    session.let_go()
    decode = session.tokenizer.backend.decode
    # A chat may have gone wrong in an earlier turn, or past what is shown.
    return [
        Mistake(mistake.number, decode(right), decode(ours))
        for mistake, right, ours in zip(mistakes, wanted, given)
        if decode(right[:_SHOWN_TOKENS]) != decode(ours)
    ]


def wrong_answers(session: Session, dataset: Dataset, encoder: Encoder, rows: Spool) -> list[Wrong]:
    mistakes = sorted(session.task.mistakes, key=lambda mistake: mistake.number)
    if mistakes and mistakes[0].answer is None:
        mistakes = _generated(session, dataset, mistakes)
    quoted = {mistake.answer.number for mistake in mistakes if isinstance(mistake.answer, Quote)}
    originals = _originals(encoder, rows, quoted | {mistake.number for mistake in mistakes})

    def text(given: str | Quote | None) -> str:
        return originals[given.number][1][given.text] if isinstance(given, Quote) else given or ""

    return [
        Wrong(text(Quote(number, 0)), text(expected), text(answer), originals[number][0])
        for number, expected, answer in mistakes
    ]
