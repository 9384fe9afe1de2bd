"""The sets that parameters and values lie in. Users' own distributions and transforms name them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from wherry._tensor import Tensor


class Constraint(NamedTuple):
    check: Callable[[Tensor], Tensor]
    #: How many of the last dimensions make up one value.
    event_dim: int = 0


def greater_than(lower_bound: Tensor | float) -> Constraint:
    return Constraint(lambda x: x > lower_bound)


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    return Constraint(lambda x: (x >= lower_bound) & (x <= upper_bound))


real = Constraint(lambda x: ~x.isnan())
real_vector = Constraint(lambda x: ~x.isnan().any(-1), 1)
positive = greater_than(0)
nonnegative = Constraint(lambda x: x >= 0)
unit_interval = interval(0, 1)
simplex = Constraint(lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), 1)
