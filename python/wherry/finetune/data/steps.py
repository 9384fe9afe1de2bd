"""The rows of any step: one for each part that is accumulated, on each rank."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .batches import Batches
from .shapes import choose_shapes, cost
from .tree import Shape, TreeBatch, lay_out, needed_shape

_SURVEYED_STEPS = 2048
_SURVEYED_EXAMPLES = 32_768
# Where the index alone gives a row's shape, the survey reads no tokens and goes this much further.
_WITHOUT_READING = 8


@dataclasses.dataclass(frozen=True)
class TreeStep:
    """This rank's parts of a step. The counts are those of the whole step, on all ranks."""

    parts: list[TreeBatch]
    examples: int
    tokens: int
    """The positions that the examples would have in rows of their own."""
    trained: int
    positions: int
    """The positions that are computed, padding included."""


class Trees:
    """The first `steps` of `batches`, in parts of at most `rows` examples over all the ranks.

    Every rank gets the same number of parts, with the same shapes. With `share`, the examples of a
    part have their common prefixes once; that needs a causal model.
    """

    def __init__(
        self,
        batches: Batches,
        steps: int | None = None,
        *,
        rows: int | None = None,
        share: bool = True,
        rank: int = 0,
        world: int = 1,
    ) -> None:
        self.batches = batches
        self._store, self._share = batches.split.store, share
        self._steps = len(batches) if steps is None else steps
        self._part = min(rows or batches.size, max(1, len(batches.split)))
        self._rank, self._world = rank, world
        self.rows = -(-self._part // world)
        """The most examples that a part has on one rank."""
        self.shapes: collections.Counter[Shape] = collections.Counter()
        """The shapes of the run, each with the number of surveyed parts that have it."""
        self.surveyed = 0
        """How many steps those parts made up."""
        if len(batches):
            self._survey()

    @property
    def largest(self) -> Shape:
        """The shape that covers every part of every step."""
        return max(self.shapes)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[TreeStep]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: int) -> TreeStep:
        entries, parts = self.batches.entries(step), []
        for pieces in self._parts(entries):
            own = lay_out(self._store, pieces[self._rank], self.rows, self._share)
            need = self._need(pieces) if self._world > 1 else own.shape
            parts.append(own.padded(self._fitting(need)))
        return TreeStep(
            parts,
            examples=len(entries),
            tokens=int(entries["size"].sum()) - self._store.next_token * len(entries),
            trained=int(entries["trained"].sum()),
            positions=self._world * sum(part.shape.size for part in parts),
        )

    def blank(self, shape: Shape) -> TreeBatch:
        """A part of nothing but padding, to plan with."""
        nothing = self._store.entries(np.arange(0))
        return lay_out(self._store, nothing, self.rows, False).padded(shape)

    def _parts(self, entries: NDArray[np.void]) -> list[list[NDArray[np.void]]]:
        """Each part's examples on each rank. They are dealt out in turn, which evens the rows."""
        count = -(-len(entries) // self._part) * self._world
        pieces = [entries[first::count] for first in range(count)]
        return [pieces[first : first + self._world] for first in range(0, count, self._world)]

    def _need(self, pieces: list[NDArray[np.void]]) -> Shape:
        needs = [needed_shape(self._store, piece, self._share) for piece in pieces]
        return Shape(*map(max, zip(*needs)))

    def _fitting(self, need: Shape) -> Shape:
        # Only a step past those that were asked for can find no shape.
        return min((s for s in self.shapes if s.covers(need)), key=cost, default=need)

    def _survey(self) -> None:
        store, batches = self._store, self.batches
        limit = max(1, min(_SURVEYED_STEPS, _SURVEYED_EXAMPLES // batches.size))
        limit *= 1 if self._share or store.next_token else _WITHOUT_READING
        self.surveyed = max(1, min(self._steps, limit))
        parts = (p for step in range(self.surveyed) for p in self._parts(batches.entries(step)))
        needs = [self._need(pieces) for pieces in parts]
        self.shapes.update(dict.fromkeys(choose_shapes(needs), 0))
        if self._steps > self.surveyed:
            size = store.most("size", self.rows) - store.next_token * self.rows
            self.shapes[Shape(size, store.most("trained", self.rows))] += 0
        for need, count in collections.Counter(needs).items():
            self.shapes[self._fitting(need)] += count
