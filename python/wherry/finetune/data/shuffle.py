"""A seeded permutation that is computed, not stored, so shuffling takes no memory."""

import hashlib

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 8


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    x = (x ^ (x >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(29))) * np.uint64(0xD6E8FEB86659FD93)
    return x ^ (x >> np.uint64(32))


def permuted(positions: NDArray[np.int64], size: int, key: str) -> NDArray[np.int64]:
    """Where the permutation of `range(size)` named by `key` sends each of `positions`.

    A Feistel network permutes the enclosing power of four; values that land outside the range go
    round again. The result depends on no library's random generator, so checkpoints outlive those.
    """
    half = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
    low = (np.uint64(1) << half) - np.uint64(1)
    keys = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * _ROUNDS), "<u8")
    values = positions.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & low
        for round_key in keys:
            left, right = right, left ^ (_mix(right + round_key) & low)
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)
