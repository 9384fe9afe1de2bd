"""Checks matrix products against NumPy. Run as a script, so that each route gets a process."""

import itertools
import os

import numpy as np

import wherry
from wherry import _ops

# Threads that spin while they wait are slow on a busy machine.
QUIET = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
F32, BF16, F16 = wherry.float32, wherry.bfloat16, wherry.float16

# Rows, columns and depth: streamed, narrow, one tile, ragged edges, and several blocks each way.
SIZES = [
    (1, 2101, 37),
    (3, 21, 2101),
    (6, 64, 4),
    (67, 131, 35),
    (13, 1093, 40),
    (29, 273, 1603),
    (1571, 17, 33),
    (16, 833, 70),
    (401, 64, 97),
    (70, 1, 9),
]
LARGE = (131, 259, 517)  # Enough for oneDNN, and for several threads.
# The dtypes of a, b and the result.
MIXES = [(F32, F32, F32), (F32, BF16, F32), (F32, F16, F32), (BF16, F32, BF16), (BF16, BF16, F32)]


def operand(rng, shape, dtype, layout):
    """Small integers, whose products and sums are exact in any order."""
    rows, columns = shape
    stored = {"N": (rows, columns + 2), "T": (columns, rows + 1), "gaps": (rows, 2 * columns)}
    whole = rng.integers(-3, 4, stored[layout], np.int8).astype(np.float32)
    pick = {
        "N": lambda x: x[:, 1 : columns + 1],
        "T": lambda x: x[:, 1:].T,
        "gaps": lambda x: x[:, 1::2],
    }[layout]
    return pick(wherry.from_numpy(whole).to(dtype)), pick(whole).copy()


def assert_rounded(result, exact, case):
    expected = wherry.from_numpy(exact).to(result.dtype).float().numpy()
    assert np.array_equal(result.float().numpy(), expected), case


def check(rng, size, mix, layouts):
    rows, columns, depth = size
    case = (size, mix, layouts)
    a, a_values = operand(rng, (rows, depth), mix[0], layouts[0])
    b, b_values = operand(rng, (depth, columns), mix[1], layouts[1])
    addend, addend_values = operand(rng, (rows, columns), mix[2], layouts[2])
    bias, bias_values = operand(rng, (1, columns), F32, "N")
    exact = a_values @ b_values
    assert_rounded(_ops.matmul_as(a, b, addend, mix[2]), exact + addend_values, case)
    assert_rounded(_ops.linear(a, b.T, bias[0]), exact + bias_values, case)


def main():
    rng = np.random.default_rng(0)
    layouts = [("N", "N", "N"), ("N", "T", "N"), ("T", "N", "N"), ("T", "T", "T"), ("gaps",) * 3]
    threads = itertools.cycle([1, 2, 3])
    sizes = [LARGE] if os.environ.get("WHERRY_MATMUL") == "onednn" else [*SIZES, LARGE]
    for case in itertools.product(sizes, MIXES, layouts):
        wherry.set_num_threads(next(threads))
        check(rng, *case)
    print("checked")


if __name__ == "__main__":
    main()
