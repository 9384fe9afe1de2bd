"""The batch of any step, as a pure function of the examples, the batch size and the seed."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .shuffle import permuted
from .store import Split

IGNORE = -100
"""The target of a position that is not trained on: `cross_entropy`'s default `ignore_index`."""

# Examples are sorted by length within a pool of this many batches: enough to make padding rare,
# few enough that a batch is still close to a random sample.
_POOL = 16
_NARROWEST = 16


def padded_width(positions: int, limit: int) -> int:
    """Round up to 16, 32, 48, 64, 96, 128, 192, ...: each distinct width costs a plan."""
    power = 1 << (max(positions, _NARROWEST) - 1).bit_length()
    between = power * 3 // 4
    return min(limit, between if power > 32 and positions <= between else power)


@dataclasses.dataclass(frozen=True)
class Batch:
    """One example a row, padded on the right, so causal attention needs no other mask.

    `targets[r, t]` is the token after `inputs[r, t]`, or `IGNORE`. `sizes[r]` is the number of
    positions of row `r` that are not padding.
    """

    inputs: NDArray[np.int64]
    targets: NDArray[np.int64]
    sizes: NDArray[np.int64]

    @property
    def tokens(self) -> int:
        return int(self.sizes.sum())

    @property
    def trained(self) -> int:
        return int((self.targets != IGNORE).sum())

    def split(self, rows: int) -> list["Batch"]:
        """Parts of at most `rows` rows, for gradient accumulation."""
        parts = (slice(first, first + rows) for first in range(0, len(self.sizes), rows))
        return [Batch(self.inputs[part], self.targets[part], self.sizes[part]) for part in parts]

    def shard(self, rank: int, world: int) -> "Batch":
        """One rank's rows. Every rank gets the same shape; filler rows train on nothing."""
        mine = np.arange(rank, len(self.sizes), world)
        shard = _blank(-(-len(self.sizes) // world), self.inputs.shape[1])
        shard.inputs[: len(mine)] = self.inputs[mine]
        shard.targets[: len(mine)] = self.targets[mine]
        shard.sizes[: len(mine)] = self.sizes[mine]
        return shard


def _blank(rows: int, width: int) -> Batch:
    inputs = np.zeros((rows, width), np.int64)
    return Batch(inputs, np.full_like(inputs, IGNORE), np.zeros(rows, np.int64))


class Batches:
    """Batches of `size` examples. An epoch uses every example once; its last batch may be smaller.

    Indexing goes on past `len()` into later epochs, each shuffled anew. Iteration gives the first
    epoch. With `seed=None` nothing is shuffled.
    """

    def __init__(self, split: Split, size: int, seed: int | None = None) -> None:
        if size < 1:
            raise ValueError(f"a batch needs at least one row, got {size}")
        self.split = split
        self.size = size
        self._seed = seed
        self._cached: tuple[int, int] | None = None
        self._pool: list[NDArray[np.void]] = []
        self.width = padded_width(max(1, split.store.longest - 1), split.store.length)
        """No batch is wider than this."""

    def __len__(self) -> int:
        return (len(self.split) + self.size - 1) // self.size

    def __iter__(self) -> Iterator[Batch]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: int) -> Batch:
        entries = self.entries(step)
        batch = _blank(len(entries), self._width(entries))
        for row, entry in enumerate(entries):
            ids, trained = self.split.store.read(entry)
            batch.sizes[row] = size = len(ids) - 1
            batch.inputs[row, :size] = ids[:-1]
            batch.targets[row, :size] = np.where(trained[1:], ids[1:], IGNORE)
        return batch

    def widths(self, steps: int) -> collections.Counter[int]:
        """How many of the first `steps` batches have each width. Reads no tokens."""
        return collections.Counter(self._width(self.entries(step)) for step in range(steps))

    def reached(self, steps: int) -> Split:
        """The examples of the first `steps` batches."""
        if steps >= len(self):
            return self.split
        store = self.split.store
        entries = np.concatenate([store.entries(np.arange(0)), *map(self.entries, range(steps))])
        tokens, trained = (int(entries[field].sum()) for field in ("tokens", "trained"))
        picked = entries["number"] - store.first
        return Split(store, range(len(entries)), tokens, trained, picked=picked)

    def _width(self, entries: NDArray[np.void]) -> int:
        return padded_width(int(entries["size"].max()) - 1, self.width)

    def entries(self, step: int) -> NDArray[np.void]:
        """The store's index entries of the examples that make up a step."""
        if step < 0 or not len(self):
            raise IndexError(f"there is no batch {step} of {len(self.split)} examples")
        epoch, place = divmod(step, len(self))
        pool, place = divmod(place, _POOL)
        if self._cached != (epoch, pool):
            self._pool = self._make_pool(epoch, pool)
            self._cached = (epoch, pool)
        return self._pool[place]

    def _make_pool(self, epoch: int, pool: int) -> list[NDArray[np.void]]:
        examples, span = len(self.split), _POOL * self.size
        positions = np.arange(pool * span, min((pool + 1) * span, examples))
        if self._seed is not None:
            positions = permuted(positions, examples, f"epoch {self._seed} {epoch}")
        entries = self.split.entries(positions)
        if not self.split.store.next_token or self.split.store.group > 1:
            # Length goes with the class or the topic, so a sorted batch would be a biased one.
            return np.split(entries, range(self.size, len(entries), self.size))
        # The remainder is set aside before sorting: it would otherwise be the longest examples.
        count = len(entries) // self.size
        full, remainder = entries[: count * self.size], entries[count * self.size :]
        rows = full[np.argsort(full["size"], kind="stable")].reshape(count, self.size)
        if self._seed is not None:
            rows = rows[permuted(np.arange(count), count, f"pool {self._seed} {epoch} {pool}")]
        return [*rows, remainder] if len(remainder) else list(rows)
