"""Times matrix products at the shapes of training and of generation, and prints Markdown tables.

Each figure is the median of several rounds, in which the columns take turns. Weights rotate through
more memory than the caches hold, as a model's do.
"""

import argparse
import itertools
import statistics
import time

import numpy as np

import wherry
from wherry import _ops

# For each GGUF type, its number, and the values and bytes of a block.
BLOCKS = {"Q8_0": (8, 32, 34), "Q5_0": (6, 32, 22), "Q4_0": (2, 32, 18)}
BLOCKS |= {"Q6_K": (14, 256, 210), "Q5_K": (13, 256, 176), "Q4_K": (12, 256, 144)}
FLOATS = {"float32": wherry.float32, "bfloat16": wherry.bfloat16, "float16": wherry.float16}
ROTATED_BYTES = 96 << 20
TRAINING = [
    ("float32", 4096, 768, 3072),
    ("float32", 512, 768, 12565),
    ("bfloat16", 700, 576, 192),
    ("bfloat16", 700, 576, 1536),
    ("bfloat16", 1800, 1536, 576),
    ("Q5_0", 700, 576, 1536),
    ("bfloat16", 512, 1536, 576),
    ("Q4_K", 512, 1536, 576),
    ("Q6_K", 512, 1536, 576),
]


class Weights:
    """Copies of one [outputs, inputs] matrix, used in turn."""

    def __init__(self, kind, outputs, inputs):
        if kind in FLOATS:
            self.type, one = None, wherry.randn(outputs, inputs).to(FLOATS[kind])
        else:
            self.type, values, size = BLOCKS[kind]
            # Bytes below 48 make every scale a small, finite float16.
            shape = (outputs, inputs // values * size)
            one = wherry.from_numpy(np.random.default_rng(0).integers(16, 48, shape, np.uint8))
        self.nbytes = one.nbytes
        self._copies = itertools.cycle(
            [one.clone() for _ in range(-(-ROTATED_BYTES // one.nbytes))]
        )

    def forward(self, x):
        weight = next(self._copies)
        return (
            _ops.linear(x, weight)
            if self.type is None
            else _ops.quantized_linear(x, weight, self.type)
        )

    def backward(self, grad):
        weight = next(self._copies)
        if self.type is None:
            return _ops.linear(grad, weight.T)
        return _ops.quantized_matmul(grad, weight, self.type)


def seconds_by_precision(run, arguments, calls, rounds):
    times = {"highest": [], "high": []}
    for _ in range(rounds):
        for precision, found in times.items():
            wherry.set_float32_matmul_precision(precision)
            start = time.perf_counter()
            for _ in range(calls):
                run(*arguments)
            found.append((time.perf_counter() - start) / calls)
    return [statistics.median(found) for found in times.values()]


def training(rounds):
    print("| weight | rows x inputs x outputs | product | float32, GFLOP/s | int16 | ratio |")
    print("| --- | --- | --- | ---: | ---: | ---: |")
    for kind, rows, inputs, outputs in TRAINING:
        weights = Weights(kind, outputs, inputs)
        x, grad = wherry.randn(rows, inputs), wherry.randn(rows, outputs)
        products = {"forward": (weights.forward, [x]), "input gradient": (weights.backward, [grad])}
        if kind == "float32":
            products["weight gradient"] = (_ops.matmul, [grad.T, x])
        flops = 2 * rows * inputs * outputs
        for name, (run, arguments) in products.items():
            exact, fast = seconds_by_precision(run, arguments, -(-(10**9) // flops), rounds)
            rates = f"{flops / exact / 1e9:.0f} | {flops / fast / 1e9:.0f} | {exact / fast:.2f}"
            print(f"| {kind} | {rows} x {inputs} x {outputs} | {name} | {rates} |")


def generation(rounds, inputs=1024, outputs=1536):
    counts = [1, 2, 4, 8, 16, 17, 32]
    print(f"Microseconds for {inputs} inputs and {outputs} outputs: float32, and int16.\n")
    print("| weight | GB/s at one row | " + " | ".join(f"{n} rows" for n in counts) + " |")
    print("| --- |" + " ---: |" * (len(counts) + 1))
    for kind in [*FLOATS, *BLOCKS]:
        weights = Weights(kind, outputs, inputs)
        times = [
            seconds_by_precision(weights.forward, [wherry.randn(n, inputs)], 40 // n + 3, rounds)
            for n in counts
        ]
        cells = [", ".join(f"{weights.nbytes / t / 1e9:.1f}" for t in times[0])]
        cells += [", ".join(f"{t * 1e6:.0f}" for t in pair) for pair in times]
        print(f"| {kind} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["training", "generation"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    {"training": training, "generation": generation}[args.table](args.rounds)


if __name__ == "__main__":
    main()
