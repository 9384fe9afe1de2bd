"""Tokenized examples in scratch files, read back one at a time.

The files have no name, so they vanish with the process however it ends. They are read with `pread`
and never mapped: mapped pages would count against the memory budget.
"""

import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from .options import PathArgument
from .shuffle import permuted

_TRAINED = np.uint32(1 << 31)
# `tokens` leaves out the token that a window of text shares with the window before it.
_ENTRY = np.dtype([("start", "<i8"), ("size", "<i4"), ("tokens", "<i4"), ("trained", "<i4")])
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


class Store:
    """A list of examples. An example is token ids, each marked as trained on or not.

    No example has more than `length` input positions.
    """

    def __init__(self, length: int, folder: PathArgument | None = None) -> None:
        self.length = length
        self._tokens = _ScratchFile(folder)
        self._index = _ScratchFile(folder)
        self._hash = hashlib.sha256()
        self.tokens = 0
        self.trained_tokens = 0
        self.longest = 0

    def __len__(self) -> int:
        return self._index.size // _ENTRY.itemsize

    def add(self, ids: Sequence[int], trained: Sequence[bool] | None, shared: int = 0) -> None:
        """Append an example, whose first `shared` tokens ended the one before it.

        With no `trained`, every token is. The first never is, since nothing precedes it.
        """
        words = np.array(ids, "<u4")
        mask = np.ones(len(words), bool) if trained is None else np.array(trained, bool)
        mask[0] = False
        words[mask] |= _TRAINED
        count = int(mask.sum())
        entry = np.array((self._tokens.size, len(words), len(words) - shared, count), _ENTRY)
        for file, data in ((self._tokens, words.tobytes()), (self._index, entry.tobytes())):
            file.append(data)
            self._hash.update(data)
        self.tokens += len(words) - shared
        self.trained_tokens += count
        self.longest = max(self.longest, len(words))

    def entries(self, numbers: NDArray[np.int64]) -> NDArray[np.void]:
        """The index entries of the examples with these numbers."""
        size = _ENTRY.itemsize
        data = b"".join(self._index.read(number * size, size) for number in numbers.tolist())
        return np.frombuffer(data, _ENTRY)

    def read(self, entry: np.void) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """An example's ids, and which of them are trained on."""
        data = self._tokens.read(int(entry["start"]), 4 * int(entry["size"]))
        words = np.frombuffer(data, "<u4")
        return (words & ~_TRAINED).astype(np.int64), words >= _TRAINED

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def disk_bytes(self) -> int:
        return self._tokens.size + self._index.size

    def close(self) -> None:
        self._tokens.close()
        self._index.close()


@dataclasses.dataclass(frozen=True)
class Split:
    """Some of a store's examples: a range of them, in file order or in one fixed shuffle."""

    store: Store
    span: range
    tokens: int
    trained_tokens: int
    shuffled: bool = False

    def __len__(self) -> int:
        return len(self.span)

    def entries(self, positions: NDArray[np.int64]) -> NDArray[np.void]:
        numbers = positions + self.span.start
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
