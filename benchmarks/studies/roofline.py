"""Measures this machine's limits, and each hot kernel's share of them beside PyTorch's.

A kernel's limit is the longer of its arithmetic at the peak rate and its bytes at the bandwidth.
All are timed in turns and the best time counts, so a busy moment falls on every side alike.
To hold both to AVX2, set WHERRY_MAX_CPU_ISA=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from roofline_kernels import KERNELS, linear

import wherry

FMA_ROUNDS = 4_000_000
CHAIN_ROUNDS = 2_000_000
STREAM_FLOATS = 64 << 20
# The products among which oneDNN's best is sought: rows, inputs and outputs.
LARGE = [(4096, 768, 2304), (4096, 3072, 768), (2048, 2048, 2048)]


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def vector_lanes():
    flags = Path("/proc/cpuinfo").read_text().split()
    allowed = {"AVX2": 8, "PORTABLE": 4}.get(os.environ.get("WHERRY_MAX_CPU_ISA"), 16)
    return min(allowed, 16 if "avx512f" in flags else 8 if "avx2" in flags else 4)


class Limits:
    """The best clock, arithmetic and bandwidth seen so far."""

    def __init__(self, threads):
        with tempfile.TemporaryDirectory() as folder:
            source, built = Path(__file__).with_name("limits.c"), f"{folder}/limits.so"
            options = ["-O2", "-ftree-vectorize", "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run([os.environ.get("CC", "cc"), *options, source, "-o", built], check=True)
            self.loops = ctypes.CDLL(built)
        self.threads, self.lanes = threads, vector_lanes()
        self.pool = ThreadPoolExecutor(threads)
        self.arrays = np.ones((threads, STREAM_FLOATS // threads // 64 * 64), np.float32)
        self.hertz = self.flops = self.bandwidth = 0

    def together(self, run):
        """Seconds for each thread, all running at once."""
        return list(self.pool.map(lambda i: seconds(lambda: run(i)), range(self.threads)))

    def sample(self):
        count, number = ctypes.c_int64, ctypes.c_float
        fma = getattr(self.loops, f"fma_{self.lanes}")
        rows = [ctypes.c_void_p(row.ctypes.data) for row in self.arrays]
        chain = self.together(lambda _: self.loops.chain(count(CHAIN_ROUNDS), count(3)))
        self.hertz = max(self.hertz, 16 * CHAIN_ROUNDS / min(chain))
        sums = self.together(lambda _: fma(count(FMA_ROUNDS), number(0.5), number(1)))
        self.flops = max(self.flops, sum(FMA_ROUNDS * 24 * self.lanes / each for each in sums))
        moves = self.together(lambda i: self.loops.stream(rows[i], count(self.arrays.shape[1])))
        self.bandwidth = max(self.bandwidth, 2 * self.arrays.nbytes / max(moves))

    def share(self, kernel, taken):
        return max(kernel.flops / self.flops, kernel.bytes / self.bandwidth) / taken

    def __str__(self):
        pipes = self.flops / (self.threads * self.hertz * self.lanes * 2)
        # x86 cores have one or two pipes, which two threads may share. Arm's have up to four.
        plausible = 0.4 <= pipes <= (2.1 if self.lanes > 4 else 4.2)
        return (
            f"Peak: {self.flops / 1e9:.0f} GFLOP/s and {self.bandwidth / 1e9:.1f} GB/s, on "
            f"{self.threads} threads. With {self.lanes} lanes at {self.hertz / 1e9:.2f} GHz, that "
            f"is {pipes:.2f} multiply-adds a cycle and thread"
            + ("." if plausible else ", which no CPU gives: do not trust this run.")
        )


def best_large_rate(repeats):
    rates = []
    for kernel in (linear("large", *shape) for shape in LARGE):
        run = kernel.prepare(wherry)
        rates.append(kernel.flops / min(seconds(run) for _ in range(repeats + 1)))
    return max(rates)


def onednn_rate(threads, repeats):
    """In a process of its own, since the choice of route is read once."""
    command = [sys.executable, __file__, "--large", f"--threads={threads}", f"--repeats={repeats}"]
    return float(subprocess.check_output(command, env={**os.environ, "WHERRY_MATMUL": "onednn"}))


def cells(kernel, taken, limits):
    rate = f"{kernel.flops / taken / 1e9:.0f} GFLOP/s"
    if kernel.bytes / limits.bandwidth > kernel.flops / limits.flops:
        rate = f"{kernel.bytes / taken / 1e9:.1f} GB/s"
    return f"{rate} | {limits.share(kernel, taken):.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=wherry.get_num_threads())
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="time the kernels whose names contain this")
    parser.add_argument("--large", action="store_true", help="print the best large product's rate")
    args = parser.parse_args()
    if min(args.threads, args.repeats) < 1:
        parser.error("--threads and --repeats must be at least 1")
    wherry.set_num_threads(args.threads)
    if args.large:
        return print(best_large_rate(args.repeats))
    kernels = [kernel for kernel in KERNELS if args.only in kernel.name]
    if not kernels:
        parser.error(f"no kernel's name contains {args.only!r}")

    import torch

    torch.set_num_threads(args.threads)
    limits, rows = Limits(args.threads), []
    for kernel in kernels:
        runs = [kernel.prepare(framework) for framework in (wherry, torch)]
        times = [[seconds(run) for run in runs] for _ in range(args.repeats + 1)]
        rows.append((kernel, *np.min(times, axis=0)))
        time.sleep(0.02)  # OpenMP's threads spin for a while after their work.
        limits.sample()

    print(limits)
    if not args.only:
        rate = onednn_rate(args.threads, args.repeats)
        print(f"oneDNN's best large product: {rate / 1e9:.0f} GFLOP/s, {rate / limits.flops:.0%}.")
    print("\n| kernel | wherry | of the limit | PyTorch | of the limit | time against PyTorch |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for kernel, ours, theirs in rows:
        both = " | ".join(cells(kernel, taken, limits) for taken in (ours, theirs))
        print(f"| {kernel.name} | {both} | {ours / theirs:.2f}x |")


if __name__ == "__main__":
    main()
