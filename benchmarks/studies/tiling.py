"""Prints a Markdown table of steps with large intermediates, in a small budget and with none.

Each figure comes from a process of its own. With --plan-only no step runs.
"""

import argparse
import json
import os
import subprocess
import sys
import time

from harness import workloads
from models import reference
from models.large_steps import STEPS
from models.reference import T

MIB = 2**20


def make_step(name):
    model, loss_of = STEPS[name]()
    optimizer = T.optim.AdamW(reference.initialize(model).parameters(), lr=1e-3)

    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss

    return step


def planned(step, memory):
    start = time.perf_counter()
    try:
        plan = T.to_static(step, memory=memory).plan()
    except T.BudgetError as error:
        return {"minimum_mib": error.minimum_bytes // MIB, "plan_s": time.perf_counter() - start}
    return {"repeated": plan.recomputed_flops / plan.flops, "plan_s": time.perf_counter() - start}


def measure_here(name, how, memory, steps):
    step = make_step(name)
    if how == "plan":
        return planned(step, memory)
    if how == "static":
        step = T.to_static(step, memory=memory)
    return workloads.time_steps(lambda: step().item(), steps)


def measure(name, how, memory=None, steps=1):
    framework = "torch" if how == "eager" else "wherry"
    command = [sys.executable, __file__, "--child", json.dumps([name, how, memory, steps])]
    environment = os.environ | {"FRAMEWORK": framework}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def row(name, args):
    least, plan = measure(name, "plan", MIB), measure(name, "plan", args.memory)
    cells = [name, least["minimum_mib"], f"{plan['plan_s']:.2f}"]
    if "repeated" not in plan:
        return [*cells, "refused"]
    cells.append(f"{plan['repeated'] / (1 - plan['repeated']):.0%}")
    if args.plan_only:
        return cells
    tight, free = (measure(name, "static", memory, args.steps) for memory in (args.memory, None))
    peer = free if args.no_torch else measure(name, "eager", steps=args.steps)
    error = max(abs(a / b - 1) for a, b in zip(tight["losses"], peer["losses"]))
    times = f"{tight['step_s']:.2f}", f"{tight['step_s'] / free['step_s']:.2f}"
    return [*cells, tight["peak_mib"], free["peak_mib"], *times, f"{error:.0e}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STEPS), help=", ".join(STEPS))
    parser.add_argument("--memory", default="200MiB")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--plan-only", action="store_true")
    parser.add_argument("--no-torch", action="store_true", help="compare losses with no budget's")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return print(json.dumps(measure_here(*json.loads(args.child))))
    header = ["step", "minimum, MiB", "planning, s", "more arithmetic"]
    if not args.plan_only:
        header += ["peak, MiB", "with no budget", "step, s", "over no budget", "error of the loss"]
    for cells in (header, ["---"] * len(header)):
        print("| " + " | ".join(cells) + " |")
    for name in args.names:
        print("| " + " | ".join(map(str, row(name, args))) + " |", flush=True)


if __name__ == "__main__":
    main()
