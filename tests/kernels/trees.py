"""Rows that hold a tree of tokens, and the examples that they stand for."""

import numpy as np


def tree_of(branches):
    """The ends and depths of a row. A branch is (its length, the branches below it)."""
    ends, depths = [], []

    def add(length, below, depth):
        first = len(ends)
        ends.extend([0] * length)
        depths.extend(range(depth, depth + length))
        for branch in below:
            add(*branch, depth + length)
        ends[first : first + length] = [len(ends)] * length

    for branch in branches:
        add(*branch, 0)
    return np.array(ends, np.int64), np.array(depths, np.int64)


def leaves(*lengths):
    return [(length, []) for length in lengths]


def paths_of(ends):
    """The tokens of each example, from its root to its leaf."""
    index = np.arange(len(ends))
    return [index[(index <= leaf) & (leaf < ends)] for leaf in index[ends == index + 1]]


TREES = {
    "one example": leaves(210),
    "packed": leaves(1, 130, 64, 97, 1, 1),
    "short texts": leaves(*[9, 14, 22, 11, 35, 13, 16, 8, 3] * 2),
    "one prefix": [(101, leaves(30, 70, 1, 120)), *leaves(1, 1)],
    "nested": [
        (48, [(2, leaves(5, 99)), (48, [(1, leaves(1, 1)), *leaves(50)])]),
        (3, leaves(7, 9)),
    ],
}
