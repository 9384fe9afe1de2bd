"""Runs a function on parts of many shapes, of which only a few are planned beforehand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import wherry
from wherry.finetune.data import Shape, TreeBatch, Trees
from wherry.finetune.data.shapes import cost

if TYPE_CHECKING:
    from wherry.jit import Plan, StaticFunction
    from wherry.jit.replay import Replays

# Beside the largest shape, these quantiles of the run's parts are checked.
CHECKED_QUANTILES = (0.9, 0.5)
# The arithmetic that takes as long as moving a byte. They only weigh differences between plans.
FLOPS_A_MEMORY_BYTE = 8
FLOPS_A_DISK_BYTE = 50


@dataclass(frozen=True)
class Cost:
    """A plan's figures. Keeping the plan itself would pin megabytes for each shape."""

    peak_bytes: int
    disk_bytes: int
    ops: int
    #: Arithmetic and traffic, in one unit that is proportional to time.
    work: float

    @staticmethod
    def of(plan: Plan) -> Cost:
        traffic = FLOPS_A_DISK_BYTE * (plan.read_bytes + plan.written_bytes)
        work = plan.flops + FLOPS_A_MEMORY_BYTE * plan.bytes_moved + traffic
        return Cost(plan.peak_bytes, plan.disk_bytes, len(plan.ops()), work)


class Sizes:
    """A static function of a part's inputs.

    A part whose own shape does not fit the budget is padded to the next checked one. The largest
    shape is checked, and covers all, so a job that `check` accepts is not refused later.
    """

    def __init__(
        self, function: StaticFunction | Replays, inputs: Callable[[TreeBatch], Any], trees: Trees
    ) -> None:
        self._function, self._inputs, self.trees = function, inputs, trees
        self.checked: dict[Shape, Cost] = {}
        self._refused: set[Shape] = set()

    def plan(self, shape: Shape, *more: Any) -> Plan:
        return self._function.plan(self._inputs(self.trees.blank(shape)), *more)

    def check_largest(self, *more: Any) -> None:
        if self.trees.shapes:
            self.checked[self.trees.largest] = Cost.of(self.plan(self.trees.largest, *more))

    def check_usual(self, *more: Any) -> None:
        parts = sorted(self.trees.shapes.elements(), key=cost)
        usual = [parts[int(share * len(parts))] for share in CHECKED_QUANTILES if parts]
        for shape in dict.fromkeys(shape for shape in usual if shape not in self.checked):
            try:
                self.checked[shape] = Cost.of(self.plan(shape, *more))
            except wherry.BudgetError:
                self._refused.add(shape)

    def __call__(self, part: TreeBatch, *more: Any) -> tuple[TreeBatch, Any]:
        """The part as it was computed, and the function's result."""
        larger = sorted((shape for shape in self.checked if shape.covers(part.shape)), key=cost)
        *attempts, last = dict.fromkeys([part.shape, *larger])
        for shape in attempts:
            if shape not in self._refused:
                try:
                    return self._run(part, shape, more)
                except wherry.BudgetError:
                    self._refused.add(shape)
        return self._run(part, last, more)

    def _run(self, part: TreeBatch, shape: Shape, more: tuple[Any, ...]) -> tuple[TreeBatch, Any]:
        part = part if shape == part.shape else part.padded(shape)
        return part, self._function(self._inputs(part), *more)

    def mean_work(self) -> float:
        """The work of an average step of the trees, from that of the checked shapes."""
        known = sorted((cost(shape), entry.work) for shape, entry in self.checked.items())
        costs, works = zip((0.0, 0.0), *known)
        total = sum(n * np.interp(cost(s), costs, works) for s, n in self.trees.shapes.items())
        return float(total) / max(1, self.trees.surveyed)
