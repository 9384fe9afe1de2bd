"""Trains graphs of several shapes in PyTorch, and then in wherry within half of PyTorch's peak.

Each run has a process of its own. It prints a Markdown table, and fails if a budget is refused or
exceeded, if the losses differ by more than 1e-3, or if planning takes 10 seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import time

from harness import workloads
from models.graph_shapes import SHAPES, T


def measure(shape, steps, batch, memory):
    make, usual = SHAPES[shape]
    step, result = make(batch or usual), {}
    if memory:
        step = T.to_static(step, memory=memory)
        start = time.perf_counter()
        try:
            step.plan()
        except T.BudgetError as error:
            return {"needs_mib": error.minimum_bytes >> 20}
        result["plan_s"] = time.perf_counter() - start
    return result | workloads.time_steps(lambda: step().item(), steps)


def in_new_process(framework, shape, args, memory=0):
    command = [sys.executable, __file__, shape, f"--steps={args.steps}", f"--batch={args.batch}"]
    output = subprocess.check_output(
        [*command, f"--only-measure={memory}"], env=os.environ | {"FRAMEWORK": framework}
    )
    return json.loads(output)


def compare(shape, args):
    """Prints a row, and says whether it meets the targets."""
    theirs = in_new_process("torch", shape, args)
    budget = theirs["peak_mib"] // 2
    ours = in_new_process("wherry", shape, args, budget << 20)
    row = f"| {shape} | {theirs['peak_mib']} | {budget} |"
    if "needs_mib" in ours:
        print(f"{row} refused: needs {ours['needs_mib']} | | | |", flush=True)
        return False
    error = max(abs(a - b) for a, b in zip(ours["losses"], theirs["losses"]))
    ratio = ours["step_s"] / theirs["step_s"]
    print(
        f"{row} {ours['peak_mib']} | {ours['plan_s']:.2f} | {ratio:.2f} | {error:.0e} |", flush=True
    )
    return ours["peak_mib"] <= budget and error <= 1e-3 and ours["plan_s"] < 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)} (default: all)")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--batch", type=int, default=0, help="(default: each shape's own)")
    parser.add_argument("--only-measure", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    if args.steps < 1 or args.batch < 0:
        parser.error("--steps and --batch must be positive")
    if args.only_measure is not None:
        print(json.dumps(measure(args.shapes[0], args.steps, args.batch, args.only_measure)))
        return
    columns = ["graph", "PyTorch MiB", "budget MiB", "wherry MiB", "planning s"]
    columns += ["step time / PyTorch's", "loss difference"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    met = [compare(shape, args) for shape in args.shapes or SHAPES]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
