"""Chooses the shapes that a run's rows are padded to: little padding, with few plans."""

from collections.abc import Sequence

import numpy as np

from .tree import Integers, Shape

_PADDING = 0.035
# Beyond that, a shape has to save this share of the work to be worth its plan.
_WORTH_A_PLAN = 0.015
_MOST_SHAPES = 64
# The head and the last layer, which run once for each target, beside the rest of a small model.
_TARGET_COST = 0.3


def cost(shape: Shape) -> float:
    return shape.size + _TARGET_COST * shape.targets


def _rounded(values: Integers, bits: int) -> Integers:
    """Up to the next number with so many significant bits, but not past the largest value."""
    unit = 1 << np.maximum(np.frexp(values)[1] - bits, 0).astype(np.int64)
    rounded: Integers = np.minimum(-(-values // unit) * unit, values.max())
    return rounded


def choose_shapes(needs: Sequence[Shape]) -> list[Shape]:
    """Shapes that cover all of `needs`. The first covers them alone; each next one saves most."""
    exact = np.maximum(np.array(needs, np.int64), 1)
    grid = np.stack([_rounded(exact[:, 0], 6), _rounded(exact[:, 1], 4)], axis=1)
    points, weights = np.unique(grid, axis=0, return_counts=True)
    # For each size, the shape that covers all the rows up to it is a candidate too.
    stairs = np.stack([points[:, 0], np.maximum.accumulate(points[:, 1])], axis=1)
    candidates = sorted({Shape(*pair) for pair in points.tolist() + stairs.tolist()})
    sizes, targets = points.T

    def savings(shape: Shape) -> np.ndarray:
        covered = (sizes <= shape.size) & (targets <= shape.targets)
        return np.asarray(covered * np.maximum(costs - cost(shape), 0))

    chosen = [candidates[-1]]
    costs, padded = np.full(len(points), cost(chosen[0])), np.full(len(points), chosen[0].size)
    while len(chosen) < _MOST_SHAPES:
        gain, best = max((float((savings(shape) * weights).sum()), shape) for shape in candidates)
        tight = exact[:, 0].sum() >= (1 - _PADDING) * (padded * weights).sum()
        if not gain or (tight and gain < _WORTH_A_PLAN * (costs * weights).sum()):
            break
        better = savings(best) > 0
        costs[better], padded[better] = cost(best), best.size
        chosen.append(best)
    return chosen
