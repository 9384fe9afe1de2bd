"""The share of a LoRA step that runs on one thread, which no number of cores would shorten.

benchmarks/study serial_share [system|answers] [--steps 24]

It runs a job of chat_jobs.py, and times OpenMP's regions from outside. It needs a C compiler.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import wherry
from studies import chat_jobs
from wherry import _C
from wherry.finetune import Job, Listener, Step


class Timer(Listener):
    """Times from the end of one step to the end of the next, so that nothing is left out."""

    def __init__(self, library: str) -> None:
        self.totals = (ctypes.c_long * 3).in_dll(ctypes.CDLL(library), "totals")
        self.rows: dict[str, list[tuple[float, ...]]] = {"seen": [], "new": []}

    def begin(self, done: int, steps: int) -> None:
        self.totals[:] = [0, 0, 0]
        self.started, self.plans = time.perf_counter(), _C.plans_made()

    def step(self, step: Step) -> None:
        whole = time.perf_counter() - self.started
        inside, worked = self.totals[0] / 1e9, self.totals[1] / 1e9 / wherry.get_num_threads()
        row = (whole, (whole - inside) / whole, (inside - worked) / whole, self.totals[2])
        self.rows["seen" if self.plans == _C.plans_made() else "new"].append(row)
        self.begin(0, 0)


def measure(args: argparse.Namespace, library: str) -> None:
    timer, data = Timer(library), Path(library).with_name("chats.jsonl")
    chat_jobs.write_chats(args.job, args.steps * chat_jobs.BATCH, args.model, data)
    Job(
        model=args.model,
        data=data,
        out=data.with_name("out"),
        lora=chat_jobs.RANK,
        batch=chat_jobs.BATCH,
        epochs=1,
        held_out=0,
    ).run(timer)
    print("| shape | steps | median, s | on one thread | waiting in regions | regions |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind, rows in filter(lambda item: item[1], timer.rows.items()):
        whole, alone, idle, regions = map(statistics.median, zip(*rows))
        print(f"| {kind} | {len(rows)} | {whole:.2f} | {alone:.1%} | {idle:.1%} | {regions:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=chat_jobs.TARGETS, default="system")
    parser.add_argument("--model", default=chat_jobs.MODEL)
    parser.add_argument("--steps", type=int, default=24)
    args = parser.parse_args()
    if (library := os.environ.get("LD_PRELOAD", "")).endswith("regions.so"):
        return measure(args, library)
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("regions.c"), f"{folder}/regions.so"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        environment = {**os.environ, "LD_PRELOAD": library}
        subprocess.run([sys.executable, __file__, *sys.argv[1:]], env=environment, check=True)


if __name__ == "__main__":
    main()
