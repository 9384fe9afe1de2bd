"""Times forward and backward of recurrent layers and GroupNorm, as a ratio to PyTorch's time.

benchmarks/study layers [--only LSTM] [--seconds 0.5]
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch

import wherry

# A layer, its arguments, and the shape of its input.
CASES = [
    ("LSTM", (64, 64), (50, 8, 64)),
    ("LSTM", (32, 128), (200, 64, 32)),
    ("LSTM", (128, 256, 2), (100, 32, 128)),
    ("LSTM", (650, 650), (35, 20, 650)),
    ("GRU", (128, 256), (100, 32, 128)),
    ("GroupNorm", (8, 64), (32, 64, 32, 32)),
    ("GroupNorm", (32, 256), (8, 256, 64, 64)),
    ("GroupNorm", (32, 512), (64, 512, 4, 4)),
    ("GroupNorm", (4, 32), (8, 32, 16, 16)),
]


def step_of(T: Any, name: str, sizes: tuple[int, ...], shape: tuple[int, ...]) -> Callable[[], Any]:
    layer, x = getattr(T.nn, name)(*sizes), T.randn(shape, requires_grad=True)

    def output() -> Any:
        return layer(x) if name == "GroupNorm" else layer(x)[0]

    grad = T.randn(output().shape)
    return lambda: T.autograd.grad(output(), [x, *layer.parameters()], grad)


def best_times(steps: list[Callable[[], Any]], seconds: float) -> list[float]:
    """The steps take turns, so that both meet the same noise."""
    best = [float("inf")] * len(steps)
    end, rounds = time.perf_counter() + seconds, 0
    while (rounds := rounds + 1) <= 3 or time.perf_counter() < end:
        for i, step in enumerate(steps):
            start = time.perf_counter()
            step()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="the name of a layer")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each row")
    args = parser.parse_args()
    print("| layer | input | wherry, ms | PyTorch, ms | ratio |\n| --- | --- | --- | --- | --- |")
    for name, sizes, shape in CASES:
        if args.only in (None, name):
            steps = [step_of(T, name, sizes, shape) for T in (wherry, torch)]
            ours, theirs = (1e3 * best for best in best_times(steps, args.seconds))
            print(f"| {name}{sizes} | {shape} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
