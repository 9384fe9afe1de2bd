"""`wherry predict`: each row of a file, with the model's answer.

The rows are tokenized, then answered, then decoded, so that the tokenizer and the model are never
in memory together.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from wherry.finetune.data import Dataset
from wherry.finetune.data.files import listed_paths
from wherry.finetune.events import Listener
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.planning.recipe import choose_length
from wherry.finetune.scoring import rows as output
from wherry.finetune.scoring.rows import Spool
from wherry.finetune.scoring.session import Session

# Prompts are sorted within a group of this many, which brings together those that start alike.
_GROUP = 256


def _generated(session: Session, dataset: Dataset, max_tokens: int) -> Iterator[dict[str, Any]]:
    answerer = session.answerer(dataset, dataset.held_out.store.longest + max_tokens)
    prompts = (ids.tolist() for ids, _ in dataset.held_out)
    while group := list(itertools.islice(prompts, _GROUP)):
        for answer in answerer.answer(group, session.stop_ids, max_tokens):
            yield {"ids": answer.ids, "cut": answer.finish != "stop"}


def _computed(session: Session, dataset: Dataset) -> Iterator[dict[str, Any]]:
    for part, outputs in session.evaluator(session.source, dataset).results():
        yield from session.task.answers(part, outputs)


def _decoded(session: Session, answers: Spool, dataset: Dataset) -> Iterator[dict[str, Any]]:
    tokenizer, cut = session.tokenizer, 0
    for answer, (prompt, _) in zip(answers, dataset.held_out):
        # A decoder strips the space that begins a text, and a continuation must keep it.
        before = prompt[-1:].tolist() if tokenizer.template is None else []
        text = tokenizer.decode(before + answer["ids"]).removeprefix(tokenizer.decode(before))
        yield {"prediction": text if before else text.removeprefix(" ")}
        cut += answer["cut"]
    if cut:
        session.listener.note(f"{cut:,} of the answers did not end within --max-tokens")


def _joined(rows: Spool, answers: Iterator[dict[str, Any]], result: Spool) -> None:
    taken = {name for _, row, _ in rows for name in row}

    def free(name: str) -> str:
        return free(f"new_{name}") if name in taken else name

    first = next(answers)
    answers = itertools.chain([first], answers)
    for _, row, answered in rows:
        answer = next(answers) if answered else dict.fromkeys(first)
        result.add(row | {free(name): value for name, value in answer.items()})
    next(answers, None)


def predict(options: Options, out: PathArgument, max_tokens: int, listener: Listener) -> int:
    path = Path(out)
    output.check_path(path)
    if any(path.resolve() == Path(p).resolve() for p in listed_paths(options.data_options.data)):
        raise ValueError("--out is a file of --data, which it would replace. Give another.")
    session = Session(options, listener, inherited=())
    task, source, scratch = session.task, session.source, options.offload or path.parent
    generates = task.head == "generate"
    # A prompt is never cut, so it may be as long as the model allows.
    length = (
        source.config.context if generates and not options.length else choose_length(task, source)
    )
    encoder = session.encoder(task.asking, length)
    encoder.keeps_all = True
    with ExitStack() as stack:
        dataset, rows = session.read(encoder, scratch, stack)
        answers, result = (stack.enter_context(closing(Spool(scratch))) for _ in range(2))
        count = session.counter("answered", len(dataset.held_out), 1)
        for answer in (
            _generated(session, dataset, max_tokens) if generates else _computed(session, dataset)
        ):
            count()
            answers.add(answer)
        session.let_go()
        _joined(rows, _decoded(session, answers, dataset) if generates else iter(answers), result)
        output.write(path, result)
        return result.count
