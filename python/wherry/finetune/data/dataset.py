"""`prepare`: reads, checks and tokenizes all the data before training starts."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator

from wherry.tokenizer import Tokenizer

from .encoder import Encoder
from .examples import Chat, Document
from .files import default_examples, read_examples
from .notes import Notes
from .options import DataError, DataOptions, PathArgument
from .store import Split, Store

_HELD_OUT_SHARE = 0.05
_HELD_OUT_TOKENS = 16_384
_SHOWN_CHARS = 1200


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Tokenized examples in scratch files, which `close()` or a `with` block gives back."""

    train: Split
    held_out: Split
    notes: list[str]
    cut: int
    """How many examples were longer than the length."""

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
        lines = [
            f"{name}: {len(split):,} example{'s' * (len(split) != 1)}, {split.tokens:,} tokens, "
            f"{split.trained_tokens:,} of them in the loss"
            for name, split in (("training", self.train), ("held out", self.held_out))
        ]
        ids, trained = next(iter(Split.whole(self.train.store)))
        lines.append(f"first example ({len(ids):,} tokens; the loss covers those in [[ ]]):")
        text, done = "", 0
        for marked, run in itertools.groupby(trained.tolist()):
            # Decoding from the start keeps the spaces that a decoder strips from a beginning.
            end = done + len(list(run))
            before, upto = (tokenizer.decode(ids[:count].tolist()) for count in (done, end))
            part = upto[len(os.path.commonprefix([before, upto])) :]  # noqa: RUF071
            if len(part) > _SHOWN_CHARS:
                part = f"{part[: _SHOWN_CHARS // 2]} ... {part[-_SHOWN_CHARS // 2 :]}"
            text += f"[[{part}]]" if marked else part
            done = end
        # Data must not reach the terminal as escape sequences.
        safe = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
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


def prepare(
    options: DataOptions,
    tokenizer: Tokenizer,
    length: int,
    scratch: PathArgument | None = None,
    vocab_size: int | None = None,
    status: Callable[[str], None] | None = None,
) -> Dataset:
    """Tokenize the data into examples of at most `length` positions, in the folder `scratch`.

    `vocab_size` is the number of the model's embeddings, which every token must be below. `status`
    gets a line of progress now and then. Memory use does not grow with the data.
    """
    if length < 2:
        raise DataError(f"--length must be at least 2, got {length}")
    notes = Notes()
    encoder = Encoder(tokenizer, length, vocab_size, notes, status)
    with contextlib.ExitStack() as on_failure:

        def fill(flag: str, examples: Iterator[Document | Chat]) -> Store:
            store = on_failure.enter_context(contextlib.closing(Store(length, scratch)))
            encoder.encode(examples, store)
            if not len(store):
                raise DataError("\n  ".join([f"{flag} leaves no usable example:", *notes.lines()]))
            return store

        given = options.data
        store = fill(
            "--data", read_examples(given, options, notes) if given else default_examples()
        )
        if options.eval_data:
            evaluation = fill("--eval-data", read_examples(options.eval_data, options, notes))
            train, held_out = Split.whole(store), Split.whole(evaluation)
        else:
            train, held_out = Split.divide(store, _held_out_count(store, options.held_out))
        on_failure.pop_all()
    lines = notes.lines()
    if not len(held_out) and options.held_out != 0:
        lines.append("there is only one example, so none is held out; --eval-data can give some")
    return Dataset(train, held_out, lines, encoder.cut)
