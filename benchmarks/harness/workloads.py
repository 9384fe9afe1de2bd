"""What every framework's measurement shares: options, data, first weights, and the timed loop."""

import argparse
import json
import re
import statistics
import time
from pathlib import Path

import numpy as np

STEPS = {"gpt2": 4, "resnet18": 4, "mlp": 2000}
BATCH = {"gpt2": 8, "resnet18": 64, "mlp": 32}
RESNET_WIDTHS = [64, 64, 64, 128, 128, 256, 256, 512, 512]
ADAMW_LR, SGD_LR, SGD_MOMENTUM = 1e-4, 0.01, 0.9


def make_parser(description, modes):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workload", choices=STEPS)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--steps", type=int)
    gpt2 = parser.add_argument_group("the size of gpt2; the defaults give the 124M model")
    for name, default in {
        "layers": 12,
        "width": 768,
        "heads": 12,
        "vocab": 50257,
        "length": 512,
    }.items():
        gpt2.add_argument(f"--{name}", type=int, default=default)
    return parser


def gpt2_size(args):
    size = {name: getattr(args, name) for name in ("layers", "width", "heads", "vocab")}
    return {**size, "context": max(1024, args.length)}


def make_batch(args):
    rng = np.random.default_rng(1)
    batch = args.batch or BATCH[args.workload]
    if args.workload == "gpt2":
        tokens = rng.integers(0, args.vocab, (batch, args.length + 1))
        return tokens[:, :-1].copy(), tokens[:, 1:].reshape(-1)
    shape, classes = ((3, 224, 224), 1000) if args.workload == "resnet18" else ((64,), 10)
    return rng.standard_normal((batch, *shape), dtype=np.float32), rng.integers(0, classes, batch)


class Weights:
    """Gives every framework the same weights, if it asks in PyTorch's order and layout."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def draw(self, *shape):
        noise = self.rng.standard_normal(shape, dtype=np.float32)
        noise *= np.float32(0.02)
        return noise


def peak_mib():
    """The kernel's high-water mark for the whole process, imports included."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def summarize(losses, seconds):
    later = sorted(seconds[1:] or seconds)
    return {
        "first_s": seconds[0],
        "step_s": statistics.median(later),
        # The 10th and 90th percentiles; with few steps, the fastest and the slowest.
        "low_s": later[len(later) // 10],
        "high_s": later[-1 - len(later) // 10],
        "steps": len(seconds),
        "losses": losses[:4],
    }


def time_steps(step, count):
    """Calls `step`, which gives the loss as a float once all of the step's work is done."""
    losses, seconds, first_done = [], [], None
    for _ in range(count):
        start = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - start)
        first_done = first_done or time.time()
    return {**summarize(losses, seconds), "first_done": first_done, "peak_mib": peak_mib()}


def report(framework, args, step):
    result = time_steps(step, args.steps or STEPS[args.workload])
    print(json.dumps({"version": framework.__version__, **result}))
