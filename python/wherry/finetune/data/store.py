"""Tokenized examples in scratch files, read back one at a time.

The files have no name, so they vanish with the process however it ends. They are read with `pread`
and never mapped: mapped pages would count against the memory budget.
"""

import dataclasses
import functools
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wherry.finetune.options import PathArgument

from .shuffle import permuted

# A word is a token's id, under three flags.
_TRAINED, _FIRST, _SECOND_TEXT = (np.uint32(1 << bit) for bit in (31, 30, 29))
_ID = _SECOND_TEXT - np.uint32(1)
# `tokens` leaves out the token that a window of text shares with the window before it.
_ENTRY = np.dtype([("start", "<i8"), ("size", "<i4"), ("tokens", "<i4"), ("trained", "<i4")])
_NUMBERED = np.dtype([*_ENTRY.descr, ("number", "<i8")])
_SYNC_BYTES = 8 << 20
_BLOCK = 4096


class _ScratchFile:
    def __init__(self, folder: PathArgument | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        self._file: BinaryIO = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._buffer = bytearray()
        self._synced = 0
        self.size = 0

    def append(self, data: bytes) -> None:
        self._buffer += data
        self.size += len(data)
        if len(self._buffer) >= 1 << 16:
            self._flush()

    def _flush(self) -> None:
        try:
            while self._buffer:
                del self._buffer[: self._file.write(self._buffer)]
            # A container counts dirty page cache as its own memory.
            if self.size - self._synced >= _SYNC_BYTES:
                os.fsync(self._file.fileno())
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                self._synced = self.size
        except OSError as error:
            message = f"cannot write the tokenized data in {self._folder}: {error.strerror}"
            raise OSError(error.errno, message) from None

    def read(self, offset: int, size: int) -> bytes:
        if self._buffer:
            self._flush()
        data = os.pread(self._file.fileno(), size, offset)
        if len(data) != size:
            raise OSError(f"the tokenized data in {self._folder} was cut short")
        return data

    def close(self) -> None:
        self._file.close()


class Tokens(NamedTuple):
    """One sequence of an example."""

    ids: ArrayLike
    trained: ArrayLike | None = None
    """Which tokens the loss covers; with None, all of them."""
    segments: ArrayLike | None = None
    """1 for the tokens of a pair's second text, and 0 for the rest."""


class Store:
    """A list of examples. An example is one or more sequences of tokens, and perhaps a label.

    With `next_token`, a trained token is the target of the position before it. Otherwise it is a
    position whose hidden state the task reads. No sequence has more than `length` positions.
    """

    def __init__(
        self,
        length: int,
        folder: PathArgument | None = None,
        next_token: bool = True,
        first: int = 0,
    ) -> None:
        self.first = first
        """The number of its first example, so that numbers differ between a job's stores."""
        self.length = length
        self.next_token = next_token
        self._files = self._tokens, self._index, self._labels = [
            _ScratchFile(folder) for _ in range(3)
        ]
        self._hash = hashlib.sha256()
        self.tokens = 0
        self.trained_tokens = 0
        self.longest = 0
        self.group = 1
        """The most sequences that an example has."""

    def __len__(self) -> int:
        return self._index.size // _ENTRY.itemsize

    def add(self, ids: Sequence[int], trained: ArrayLike | None, shared: int = 0) -> None:
        """Append an example of one sequence, whose first `shared` tokens ended the one before."""
        self._append(self._words(Tokens(ids, trained)), shared)

    def add_group(self, sequences: Sequence[Tokens], label: int | None = None) -> None:
        """Append an example. Either all the examples of a store have a label, or none has."""
        parts = [self._words(sequence) for sequence in sequences]
        for words in parts[1:]:
            words[0] |= _FIRST
        self._append(np.concatenate(parts), 0)
        self.group = max(self.group, len(parts))
        if label is not None:
            self._write(self._labels, np.array(label, "<i4").tobytes())

    def _words(self, sequence: Tokens) -> NDArray[np.uint32]:
        words = np.array(sequence.ids, "<u4")
        words[slice(None) if sequence.trained is None else np.array(sequence.trained, bool)] |= (
            _TRAINED
        )
        if self.next_token:
            words[0] &= _ID
        if sequence.segments is not None:
            words[np.array(sequence.segments, bool)] |= _SECOND_TEXT
        return words

    def _append(self, words: NDArray[np.uint32], shared: int) -> None:
        count = int((words >= _TRAINED).sum())
        entry = np.array((self._tokens.size, len(words), len(words) - shared, count), _ENTRY)
        self._write(self._tokens, words.tobytes())
        self._write(self._index, entry.tobytes())
        self.tokens += len(words) - shared
        self.trained_tokens += count
        self.longest = max(self.longest, len(words))

    def _write(self, file: _ScratchFile, data: bytes) -> None:
        file.append(data)
        self._hash.update(data)

    def entries(self, numbers: NDArray[np.int64]) -> NDArray[np.void]:
        """The index entries of the examples at these places in the store."""
        size = _ENTRY.itemsize
        parts = (
            self._index.read(number * size, size) + (self.first + number).to_bytes(8, "little")
            for number in numbers.tolist()
        )
        return np.frombuffer(b"".join(parts), _NUMBERED)

    def _read(self, entry: np.void) -> NDArray[np.uint32]:
        return np.frombuffer(self._tokens.read(int(entry["start"]), 4 * int(entry["size"])), "<u4")

    def read(self, entry: np.void) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """An example's ids, and which of them are trained on."""
        words = self._read(entry)
        return (words & _ID).astype(np.int64), words >= _TRAINED

    def sequences(
        self, entry: np.void
    ) -> list[tuple[NDArray[np.uint32], NDArray[np.bool_], NDArray[np.bool_]]]:
        """Each sequence of an example, as the three fields of `Tokens`."""
        words = self._read(entry)
        parts = np.split(words, np.flatnonzero(words & _FIRST)) if self.group > 1 else [words]
        return [(part & _ID, part >= _TRAINED, part & _SECOND_TEXT > 0) for part in parts]

    def label(self, number: int) -> int:
        """An example's label, or -1 if it has none."""
        if not self._labels.size:
            return -1
        return int.from_bytes(
            self._labels.read(4 * (number - self.first), 4), "little", signed=True
        )

    def most(self, field: str, examples: int) -> int:
        """The largest sum of "size" or "trained" that so many examples can have."""
        top, step = np.zeros(0, np.int64), _BLOCK * _ENTRY.itemsize
        for start in range(0, self._index.size, step):
            block = self._index.read(start, min(step, self._index.size - start))
            top = np.sort(np.concatenate([top, np.frombuffer(block, _ENTRY)[field]]))[-examples:]
        return int(top.sum())

    @functools.cached_property
    def vocabulary(self) -> NDArray[np.intp]:
        """The ids that occur, in order. The store must be complete."""
        seen, step = np.zeros(0, np.intp), 1 << 18
        for start in range(0, self._tokens.size, step):
            block = self._tokens.read(start, min(step, self._tokens.size - start))
            seen = np.bincount(np.append(seen, np.frombuffer(block, "<u4") & _ID)).nonzero()[0]
        return seen

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def disk_bytes(self) -> int:
        return sum(file.size for file in self._files)

    def close(self) -> None:
        for file in self._files:
            file.close()


@dataclasses.dataclass(frozen=True)
class Split:
    """Some of a store's examples: a range of them, in file order or in one fixed shuffle."""

    store: Store
    span: range
    tokens: int
    trained_tokens: int
    shuffled: bool = False
    picked: NDArray[np.int64] | None = dataclasses.field(default=None, compare=False)
    """If given, the places in the store that `span` ranges over."""

    def __len__(self) -> int:
        return len(self.span)

    def entries(self, positions: NDArray[np.int64]) -> NDArray[np.void]:
        numbers = positions + self.span.start
        if self.picked is not None:
            numbers = self.picked[numbers]
        if self.shuffled:
            numbers = permuted(numbers, len(self.store), "held out")
        return self.store.entries(numbers)

    def _all_entries(self) -> Iterator[np.void]:
        for first in range(0, len(self), _BLOCK):
            yield from self.entries(np.arange(first, min(first + _BLOCK, len(self))))

    def __iter__(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.bool_]]]:
        """Each example's ids, and which of them are trained on."""
        return map(self.store.read, self._all_entries())

    @staticmethod
    def whole(store: Store) -> "Split":
        return Split(store, range(len(store)), store.tokens, store.trained_tokens)

    @staticmethod
    def divide(store: Store, count: int) -> tuple["Split", "Split"]:
        """All but `count` examples, and those. No seed enters, so runs can be compared."""
        if count == 0:
            return Split.whole(store), Split(store, range(0), 0, 0)
        held = Split(store, range(count), 0, 0, shuffled=True)
        tokens = trained = 0
        for entry in held._all_entries():
            tokens += int(entry["tokens"])
            trained += int(entry["trained"])
        rest = range(count, len(store))
        return (
            Split(store, rest, store.tokens - tokens, store.trained_tokens - trained, True),
            dataclasses.replace(held, tokens=tokens, trained_tokens=trained),
        )
