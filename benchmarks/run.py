#!/usr/bin/env python3
"""Measures wherry and its peers, and writes the tables and the plot of docs/performance.md.

It ends by printing each target beside its measurement.

    run.py                                    everything
    run.py 'gpt2/wherry/*' gpt2/torch/eager   some runs; --list shows them all
    run.py --report                           only rewrite the page from the saved results

Each run has a process of its own, on the same CPUs. Frameworks take turns, and with --rounds the
whole sequence repeats, so that a change in the machine's speed falls on all alike.
"""

import argparse
import datetime
import fnmatch
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from harness import report, suite
from harness import results as saved

HERE = Path(__file__).resolve().parent
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def select(patterns):
    for pattern in patterns:
        if not fnmatch.filter(suite.RUNS, pattern):
            raise SystemExit(f"no run matches {pattern!r}; --list shows them")
    return [name for name in suite.RUNS if any(fnmatch.fnmatch(name, p) for p in patterns or "*")]


def interleave(names):
    """Within each group, the frameworks take turns."""
    groups = {}
    for name in names:
        group, framework, _ = name.split("/")
        groups.setdefault(group, {}).setdefault(framework, []).append(name)
    turns = (itertools.zip_longest(*group.values()) for group in groups.values())
    return [name for group in turns for turn in group for name in turn if name]


def last_error(done):
    if done.returncode < 0:
        return f"killed by signal {-done.returncode}"
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower().partition(": ")[0]]
    return (errors or lines or [f"exit status {done.returncode}"])[-1][:200]


def measure(name, args):
    run = suite.RUNS[name]
    is_peer = run.env["FRAMEWORK"] in ("jax", "paddle")
    command = [args.peer_python if is_peer else sys.executable, "-m", f"harness.{run.script}"]
    command += [str(args.scratch) if word == suite.SCRATCH else word for word in run.arguments]
    if args.steps and not name.startswith("mlp/"):
        command += ["--steps", str(args.steps)]
    env = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, str(args.threads)), **run.env}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), env.get("PYTHONPATH")]))
    start = time.time()
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=args.limit)
    except subprocess.TimeoutExpired:
        return {"error": f"not done after {args.limit} s"}
    if done.returncode:
        return {"error": last_error(done)}
    sample = json.loads([line for line in done.stdout.splitlines() if line.startswith("{")][-1])
    if "first_done" in sample:
        sample["ready_s"] = sample.pop("first_done") - start
    return sample


def measure_all(names, args):
    cpus = sorted(os.sched_getaffinity(0))
    if not 1 <= args.threads <= len(cpus):
        raise SystemExit(f"--threads must be from 1 to the {len(cpus)} CPUs that are allowed")
    # JAX has no setting for its threads; it follows the affinity, which children inherit.
    os.sched_setaffinity(0, cpus[: args.threads])
    machine = saved.describe_machine(args.threads)
    results = saved.load(args.results) if args.add else saved.empty(machine)
    if results["machine"] != machine:
        raise SystemExit(f"{args.results} is from another machine: {results['machine']}")
    began = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    for _ in range(args.rounds):
        for name in interleave(names):
            sample = {**measure(name, args), "began": began}
            results["runs"].setdefault(name, []).append(sample)
            saved.save(results, args.results)
            print(f"{name:32} {report.one_line(sample)}", flush=True)
    return results


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="RUN", help="names of runs, with * for any text")
    add("--list", action="store_true", help="show the runs that are chosen, and stop")
    add("--report", action="store_true", help="measure nothing")
    add("--add", action="store_true", help="add the samples to the saved ones")
    add("--steps", type=int, help="steps of each run but mlp's, the first included (default: 4)")
    add("--rounds", type=int, default=1, help="how often each run is made (default: 1)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--limit", type=int, default=1800, metavar="SECONDS", help="on each run (default: 1800)")
    add("--peer-python", default=sys.executable, help="the Python that has JAX and Paddle")
    add("--scratch", type=Path, default=HERE.parent / "build" / "offload", help="for offloading")
    add("--results", type=Path, default=HERE / "results.json")
    add("--page", type=Path, default=HERE.parent / "docs" / "performance.md")
    return parser.parse_args()


def main():
    args = parse_arguments()
    names = select(args.patterns)
    if args.list:
        for name in interleave(names):
            print(f"{name:32} {suite.RUNS[name].script} {' '.join(suite.RUNS[name].arguments)}")
        return
    results = saved.load(args.results) if args.report else measure_all(names, args)
    report.write(results, args.page)
    print(f"{report.targets(results)}\n\nwrote {args.page}")


if __name__ == "__main__":
    main()
