"""Examples laid out in one row: merged into a prefix tree, or packed one after another.

In a causal model, token `j` attends to token `i` exactly when `i <= j < ends[i]`. In an encoder,
tokens attend to one another when their ends are equal.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .batches import IGNORE
from .store import Store

Integers = NDArray[np.int64]


class Shape(NamedTuple):
    """The lengths of a row and of its list of targets. Each shape costs a plan."""

    size: int
    targets: int

    def covers(self, other: "Shape") -> bool:
        return self.size >= other.size and self.targets >= other.targets


@dataclasses.dataclass(frozen=True)
class TreeBatch:
    """A row of tokens, the targets in it, and the examples that it came from."""

    tokens: Integers
    positions: Integers
    """Each token's place in its own sequence."""
    ends: Integers
    """The index after each token's subtree."""
    segments: Integers

    index: Integers
    """Each target's token, in ascending order. A branch point occurs once for each branch."""
    targets: Integers
    """The next token, or 0 where the task reads the hidden state; `IGNORE` for padding."""
    sequences: Integers
    """Each target's sequence: `k * len(numbers) + row` for the k-th of the example in `row`."""

    numbers: Integers
    """The number in the store of each row's example, or -1 where there is none."""
    labels: Integers

    @property
    def shape(self) -> Shape:
        return Shape(len(self.tokens), len(self.index))

    def last_tokens(self, sequences: int) -> tuple[Integers, NDArray[np.bool_]]:
        """The last target's token in each of so many sequences an example, and which exist."""
        real = self.targets != IGNORE
        last = np.full(sequences * len(self.numbers), -1)
        np.maximum.at(last, self.sequences[real], self.index[real])
        return np.where(last < 0, max(0, last.max()), last), last >= 0

    def texts(self, sequences: int) -> Iterator[tuple[int, Integers]]:
        """Each sequence of a row that shares no prefix, with its place in `last_tokens`."""
        last, present = self.last_tokens(sequences)
        for slot in np.flatnonzero(present).tolist():
            yield slot, self.tokens[last[slot] - self.positions[last[slot]] : last[slot] + 1]

    def dealt(self, sequences: int, rows: int, longest: int) -> tuple[Integers, Integers, Integers]:
        """`texts` in several rows, whose shape follows from this one's.

        Gives their tokens, positions and ends; the last tokens of each row's sequences; and where
        each of `last_tokens` is among all of those.
        """
        # Dealt in order of length, no row is longer than the mean by more than the longest text.
        size = -(-self.shape.size // rows) + longest * (rows > 1)
        tokens, positions, ends = found = np.zeros((3, rows, size), np.int64)
        ends += np.arange(size) + 1
        order = np.zeros(sequences * len(self.numbers), np.int64)
        last, filled = np.zeros((rows, -(-len(order) // rows)), np.int64), [0] * rows
        for turn, (slot, ids) in enumerate(sorted(self.texts(sequences), key=lambda t: -len(t[1]))):
            column, row = divmod(turn, rows)
            own = row, slice(filled[row], end := filled[row] + len(ids))
            tokens[own], positions[own], ends[own] = ids, np.arange(len(ids)), end
            filled[row], last[row, column], order[slot] = end, end - 1, row * last.shape[1] + column
        return found, last, order

    def padded(self, shape: Shape) -> "TreeBatch":
        """The same examples in a larger shape. A padding token sees only itself."""
        size = len(self.tokens)

        def pad(values: Integers, length: int, fill: int = 0) -> Integers:
            return np.concatenate([values, np.full(length - len(values), fill)])

        return TreeBatch(
            pad(self.tokens, shape.size),
            pad(self.positions, shape.size),
            np.concatenate([self.ends, np.arange(size, shape.size) + 1]),
            pad(self.segments, shape.size),
            pad(self.index, shape.targets, shape.size - 1),
            pad(self.targets, shape.targets, IGNORE),
            pad(self.sequences, shape.targets),
            self.numbers,
            self.labels,
        )


class _Path(NamedTuple):
    """A sequence's inputs, and the positions in it that have a target."""

    ids: NDArray[np.uint32]
    segments: NDArray[np.bool_]
    places: NDArray[np.intp]
    targets: NDArray[np.uint32]
    slot: int
    shared: int = 0
    """How many of its tokens are those of the path before it."""


def _paths(store: Store, entries: NDArray[np.void], share: bool, rows: int = 0) -> list[_Path]:
    paths = []
    for row, entry in enumerate(entries):
        for k, (ids, trained, segments) in enumerate(store.sequences(entry)):
            places = trained.nonzero()[0]
            targets = ids[places] * store.next_token
            if store.next_token:
                # What follows the last target, such as a template's final newline, changes nothing.
                ids, places = ids[: places[-1]], places - 1
            paths.append(_Path(ids, segments[: len(ids)], places, targets, k * rows + row))
    if share:
        # Sorted sequences visit their tree depth first.
        paths.sort(key=lambda path: path.ids.tobytes())
        for at in range(1, len(paths)):
            before, ids = paths[at - 1].ids, paths[at].ids
            common = min(len(before), len(ids))
            differences = (before[:common] != ids[:common]).nonzero()[0]
            shared = int(differences[0]) if len(differences) else common
            paths[at] = paths[at]._replace(shared=shared)
    return paths


def needed_shape(store: Store, entries: NDArray[np.void], share: bool) -> Shape:
    """The shape that `lay_out` gives, found more cheaply."""
    if share or store.next_token:
        size = sum(len(path.ids) - path.shared for path in _paths(store, entries, share))
    else:
        size = int(entries["size"].sum())
    return Shape(size, int(entries["trained"].sum()))


def lay_out(store: Store, entries: NDArray[np.void], rows: int, share: bool) -> TreeBatch:
    """The row of up to `rows` examples, with no padding. With `share`, a prefix occurs once."""
    paths = _paths(store, entries, share, rows)
    size = sum(len(path.ids) - path.shared for path in paths)
    tokens, positions, ends, segments = np.zeros((4, size), np.int64)
    found = np.zeros((3, sum(len(path.places) for path in paths)), np.int64)
    # Where the tokens of the current path lie in the row.
    nodes = np.zeros(store.longest, np.int64)
    start = count = 0
    for ids, second, places, targets, slot, shared in paths:
        end = start + len(ids) - shared
        tokens[start:end], segments[start:end] = ids[shared:], second[shared:]
        positions[start:end] = np.arange(shared, len(ids))
        nodes[shared : len(ids)] = np.arange(start, end)
        ends[nodes[: len(ids)]] = end
        own = found[:, count : count + len(places)]
        own[0], own[1], own[2] = nodes[places], targets, slot
        start, count = end, count + len(places)
    index, next_tokens, sequences = np.take(found, np.argsort(found[0], kind="stable"), axis=1)
    numbers, labels = np.full((2, rows), -1)
    numbers[: len(entries)] = entries["number"]
    labels[: len(entries)] = [store.label(number) for number in entries["number"].tolist()]
    return TreeBatch(
        tokens, positions, ends, segments, index, next_tokens, sequences, numbers, labels
    )
