"""Prints Markdown tables of what each pass saves, and of how long planning takes.

It only plans: no weight is touched and no step runs, so it needs little time and memory.
"""

import argparse
import contextlib
import tempfile
import time
from unittest import mock

import wherry
from harness import measure, workloads
from models import reference
from wherry import nn

MIB = 2**20
PASSES = ("fuse", "order", "recompute", "reuse", "pack")


def untouched(workload, *options, folder=None):
    """The workload's step and batch, with weights that take no memory."""
    args = measure.parse_arguments([workload, "static", *options])
    with contextlib.ExitStack() as stack:
        for layer in (nn.Linear, nn.Embedding, nn.Conv2d):
            stack.enter_context(mock.patch.object(layer, "reset_parameters", lambda self: None))
        if folder:
            stack.enter_context(wherry.disk(folder))
        model = measure.make_model(args)
    return measure.build_step(args, model), [
        reference.T.from_numpy(array) for array in workloads.make_batch(args)
    ]


def timed_plan(step, batch, **options):
    start = time.perf_counter()
    plan = wherry.to_static(step, **options).plan(*batch)
    return plan, time.perf_counter() - start


def smallest_budget(step, batch, **options):
    try:
        timed_plan(step, batch, memory=MIB, **options)
    except wherry.BudgetError as error:
        return error.minimum_bytes
    raise SystemExit("a budget of 1 MiB was accepted")


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def savings():
    cases = [untouched("gpt2"), untouched("resnet18")]
    choices = [("all passes", ()), *((f"without {name}", (name,)) for name in PASSES)]
    for label, off in [*choices, ("no pass", PASSES)]:
        passes, cells = dict.fromkeys(off, False), [label]
        for step, batch in cases:
            cells.append(f"{timed_plan(step, batch, passes=passes)[0].peak_bytes // MIB:,}")
            cells.append(f"{smallest_budget(step, batch, passes=passes) // MIB:,}")
        yield cells


def plans(folder):
    for label, arguments, memory, offload in [
        ("gpt2", ["gpt2"], None, None),
        ("gpt2 in 2 GiB", ["gpt2"], "2GiB", None),
        ("gpt2 in 2 GiB, clipped", ["gpt2", "--clip", "1"], "2GiB", None),
        ("gpt2 in 400 MiB, offloaded", ["gpt2"], "400MiB", folder),
        ("gpt2 in 200 MiB, offloaded", ["gpt2"], "200MiB", folder),
        ("gpt2, 120 layers, in 12 GiB", ["gpt2", "--layers", "120"], "12GiB", None),
        ("resnet18", ["resnet18"], None, None),
        ("resnet18 in 700 MiB", ["resnet18"], "700MiB", None),
    ]:
        step, batch = untouched(*arguments, folder=offload)
        plan, seconds = timed_plan(step, batch, memory=memory, offload=offload)
        yield [
            label,
            f"{seconds:.2f}",
            f"{plan.peak_bytes // MIB:,}",
            f"{plan.arena_bytes / plan.live_bytes - 1:.1%}",
            f"{plan.recomputed_flops / (plan.flops - plan.recomputed_flops):.1%}",
            f"{plan.read_bytes // MIB:,} / {plan.written_bytes // MIB:,}",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offload", default=".", help="a folder on a disk (default: this one)")
    args = parser.parse_args()
    names = [f"{w}: {what}, MiB" for w in ("gpt2", "resnet18") for what in ("no budget", "minimum")]
    print_table(["passes", *names], savings())
    header = ["plan", "seconds to make", "peak, MiB", "arena over live", "more arithmetic"]
    with tempfile.TemporaryDirectory(dir=args.offload) as folder:
        print_table([*header, "read / written a step, MiB"], plans(folder))


if __name__ == "__main__":
    main()
