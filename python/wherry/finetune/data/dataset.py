"""`prepare`: reads, checks and tokenizes all the data before training starts."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from wherry._io.terminal import printable
from wherry.finetune.options import DataError, DataOptions, PathArgument
from wherry.tokenizer import Tokenizer

from .encoder import Encoder
from .files import TRAIN, VALIDATION, Paths, default_records, read_records
from .layout import listed
from .readers.base import Record
from .store import Split, Store
from .text_encoder import TextEncoder

_HELD_OUT_SHARE = 0.05
_HELD_OUT_TOKENS = 16_384
_SHOWN_CHARS = 1200


def _shown(tokenizer: Tokenizer, ids: list[int], trained: list[bool]) -> str:
    text, done = "", 0
    for marked, run in itertools.groupby(trained):
        # Decoding from the start keeps the spaces that a decoder strips from a beginning.
        end = done + len(list(run))
        before, upto = (tokenizer.decode(ids[:count]) for count in (done, end))
        part = upto[len(os.path.commonprefix([before, upto])) :]  # noqa: RUF071
        if len(part) > _SHOWN_CHARS:
            part = f"{part[: _SHOWN_CHARS // 2]} ... {part[-_SHOWN_CHARS // 2 :]}"
        text += f"[[{part}]]" if marked else part
        done = end
    return text


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Tokenized examples in scratch files, which `close()` or a `with` block gives back."""

    train: Split
    held_out: Split
    notes: list[str]
    cut: int
    """How many examples were longer than the length."""
    labels: tuple[str, ...] = ()
    """The names of the classes, in the order of the numbers that the examples have for them."""
    system: str | None = None
    """The system prompt, if all the training examples have the same."""
    stop_ids: frozenset[int] = frozenset()
    """The tokens that may end an example."""

    @property
    def tokens(self) -> int:
        """The tokens of all the training files, before a share of them is held out."""
        return self.train.store.tokens

    @property
    def fingerprint(self) -> str:
        """Identifies the tokens, what is trained on and the split, whatever files gave them."""
        parts = (f"{split.store.digest} {split.span}" for split in (self.train, self.held_out))
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    @property
    def disk_bytes(self) -> int:
        return sum(store.disk_bytes for store in {self.train.store, self.held_out.store})

    def describe(self, tokenizer: Tokenizer) -> str:
        """The counts, and the first example as the model will see it."""
        store = self.train.store
        lines = [
            f"{name}: {len(split):,} example{'s' * (len(split) != 1)}, {split.tokens:,} tokens"
            + f", {split.trained_tokens:,} of them in the loss" * store.next_token
            for name, split in (("training", self.train), ("held out", self.held_out))
        ]
        lines += [f"{len(self.labels):,} labels: {listed(self.labels)}"] if self.labels else []
        first = store.entries(np.arange(1))[0]
        marks = "; the loss covers those in [[ ]]" * store.next_token
        lines.append(f"first example ({first['size']:,} tokens{marks}):")
        texts = [
            _shown(tokenizer, ids.tolist(), (trained & store.next_token).tolist())
            for ids, trained, _ in store.sequences(first)
        ]
        texts += [f"label: {self.labels[store.label(store.first)]}"] if self.labels else []
        safe = printable("\n".join(texts))
        return "\n".join(lines + [f"  {line}" for line in safe.splitlines()])

    def close(self) -> None:
        self.train.store.close()
        self.held_out.store.close()

    def __enter__(self) -> "Dataset":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _held_out_count(store: Store, share: float | None) -> int:
    if share == 0:
        return 0
    count = round(len(store) * (share or _HELD_OUT_SHARE))
    if share is None:
        count = min(count, _HELD_OUT_TOKENS * len(store) // store.tokens)
    return min(max(count, 1), len(store) - 1)


def fill(
    encoder: Encoder,
    flag: str,
    paths: Paths,
    splits: Sequence[str],
    store: Store,
    through: Callable[[Iterable[Record]], Iterable[Record]] = iter,
) -> None:
    """Adds the examples of `paths`, which `flag` named. The records pass `through` on their way."""
    notes = encoder.notes
    try:
        records = read_records(paths, splits, encoder.options, encoder, notes)
        encoder.encode(through(records if paths else default_records()), store)
    except DataError as error:
        # It quotes files' names and their text, which must not reach a terminal raw.
        raise DataError(printable(str(error))) from None
    if not len(store):
        raise DataError("\n  ".join([f"{flag} leaves no usable example:", *notes.lines()]))


def prepare(
    options: DataOptions,
    tokenizer: Tokenizer,
    length: int,
    scratch: PathArgument | None = None,
    vocab_size: int | None = None,
    status: Callable[[str], None] | None = None,
    encoder: type[Encoder] = TextEncoder,
) -> Dataset:
    """Tokenize the data into examples of at most `length` positions, in the folder `scratch`.

    `vocab_size` is the number of the model's embeddings, which every token must be below. `status`
    gets a line of progress now and then. Memory use does not grow with the data.
    """
    if length < 2:
        raise DataError(f"--length must be at least 2, got {length}")
    reading = encoder(options, tokenizer, length, vocab_size, status)
    with contextlib.ExitStack() as on_failure:

        def filled(flag: str, paths: Paths, splits: Sequence[str], first: int) -> Store:
            store = Store(length, scratch, encoder.next_token, first)
            on_failure.callback(store.close)
            fill(reading, flag, paths, splits, store)
            return store

        store = filled("--data", options.data, TRAIN, 0)
        system = next(iter(reading.systems)) if len(reading.systems) == 1 else None
        if options.eval_data:
            evaluation = filled("--eval-data", options.eval_data, VALIDATION, len(store))
            train, held_out = Split.whole(store), Split.whole(evaluation)
        else:
            train, held_out = Split.divide(store, _held_out_count(store, options.held_out))
        on_failure.pop_all()
    lines = reading.notes.lines()
    if not len(held_out) and options.held_out != 0:
        lines.append("there is only one example, so none is held out; --eval-data can give some")
    labels, stop_ids = tuple(reading.labels), frozenset(reading.stop_ids)
    return Dataset(train, held_out, lines, reading.cut, labels, system, stop_ids)
