"""`wherry predict`: each row of a file, with the model's answer.

The rows are tokenized, then answered, then decoded, so that the tokenizer and the model are never
in memory together.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from wherry.finetune.data import Dataset, Encoder, Split
from wherry.finetune.data.dataset import safe_errors
from wherry.finetune.data.decoding import split_lines
from wherry.finetune.data.encoder import STATUS_SECONDS
from wherry.finetune.data.files import TEST, listed_paths, read_records
from wherry.finetune.data.readers.base import Document, Record
from wherry.finetune.data.store import Store
from wherry.finetune.events import Listener
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.planning.recipe import choose_length
from wherry.finetune.scoring import rows as output
from wherry.finetune.scoring.rows import Spool
from wherry.finetune.scoring.session import Session

# Prompts are sorted within a group of this many, which brings together those that start alike.
_GROUP = 256


def _rows(records: Iterable[Record]) -> Iterator[Record]:
    """Each line of a text file is a row."""
    for place, record in records:
        if not isinstance(record, Document):
            yield place, record
        elif isinstance(record.pieces, list):
            yield place, {"text": "".join(record.pieces)}
        else:
            for number, line in enumerate(split_lines(Path(place), iter(record.pieces)), 1):
                if line.strip():
                    yield f"{place}:{number}", {"text": line.removesuffix("\n")}


def _read(encoder: Encoder, store: Store, rows: Spool) -> None:
    """Keeps each row, and whether the store has an example for it."""

    def kept(records: Iterable[Record]) -> Iterator[Record]:
        for place, record in records:
            before = len(store)
            yield place, record
            rows.add([record, len(store) > before])

    options, encoder.keeps_all = encoder.options, True
    with safe_errors():
        records = read_records(options.data, TEST, options, encoder, encoder.notes)
        encoder.encode(kept(_rows(records)), store)


def _generated(session: Session, dataset: Dataset, max_tokens: int) -> Iterator[dict[str, Any]]:
    answerer = session.answerer(dataset, dataset.held_out.store.longest + max_tokens)
    prompts = (ids.tolist() for ids, _ in dataset.held_out)
    while group := list(itertools.islice(prompts, _GROUP)):
        for answer in answerer.answer(group, session.stop_ids, max_tokens):
            yield {"ids": answer.ids, "cut": answer.finish != "stop"}


def _computed(session: Session, dataset: Dataset) -> Iterator[dict[str, Any]]:
    for part, outputs in session.evaluator(session.source, dataset, dataset.held_out).results():
        yield from session.task.answers(part, outputs)


def _decoded(session: Session, answers: Spool, store: Store) -> Iterator[dict[str, Any]]:
    tokenizer, cut = session.tokenizer, 0
    for answer, (prompt, _) in zip(answers, Split.whole(store)):
        # A decoder strips the space that begins a text, and a continuation must keep it.
        before = prompt[-1:].tolist() if tokenizer.template is None else []
        text = tokenizer.decode(before + answer["ids"]).removeprefix(tokenizer.decode(before))
        yield {"prediction": text if before else text.removeprefix(" ")}
        cut += answer["cut"]
    if cut:
        session.listener.note(f"{cut:,} of the answers did not end within --max-tokens")


def _joined(rows: Spool, answers: Iterator[dict[str, Any]], result: Spool) -> None:
    taken = {name for row, _ in rows for name in row}

    def free(name: str) -> str:
        return free(f"new_{name}") if name in taken else name

    first = next(answers)
    answers = itertools.chain([first], answers)
    for row, answered in rows:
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
    length = choose_length(task, source)
    length = options.length or source.config.context if generates else length
    encoder = session.encoder(task.asking, length)
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(length, scratch, next_token=False)))
        rows, answers, result = (stack.enter_context(closing(Spool(scratch))) for _ in range(3))
        _read(encoder, store, rows)
        for note in encoder.notes.lines():
            listener.note(note)
        if not len(store):
            raise ValueError("--data has no row that the model can answer")
        dataset = Dataset(Split(store, range(0), 0, 0), Split.whole(store), [], encoder.cut)
        if not generates:
            task.inspect(dataset, session.tokenizer)
        session.done_reading()
        due = time.monotonic() + STATUS_SECONDS
        for answer in (
            _generated(session, dataset, max_tokens) if generates else _computed(session, dataset)
        ):
            answers.add(answer)
            if time.monotonic() > due:
                listener.status(f"answered  {answers.count:,} of {len(store):,} rows")
                due = time.monotonic() + STATUS_SECONDS
        session.let_go()
        _joined(rows, _decoded(session, answers, store) if generates else iter(answers), result)
        output.write(path, result)
        return result.count
