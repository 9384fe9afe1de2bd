"""Measures what the profiler costs, and prints one line of JSON for each check.

    profiler.py [overhead] [gpt2] [million]      all three by default; each runs in a fresh process

overhead  time added to a step of mlp by wherry's profiler and by PyTorch's, with everything on
gpt2      the same for gpt2 (--layers and the like cut it down), and how its peak's rows add up
million   exporting, loading and reporting a million events; the page is opened if chromium and
          playwright are installed
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import workloads

MIB = 2**20
CHECKS = {"overhead": ["wherry", "torch"], "gpt2": ["wherry"], "million": ["wherry"]}


def make_step(*arguments):
    from harness import measure
    from models.reference import F, T

    args = workloads.make_parser("", ["eager"]).parse_args(arguments)
    model = measure.make_model(args)
    optimizer = T.optim.AdamW(model.parameters(), lr=workloads.ADAMW_LR)
    step = measure.plain_step(lambda x, y: F.cross_entropy(model(x), y), optimizer)
    batch = [T.from_numpy(array) for array in workloads.make_batch(args)]
    return lambda: step(*batch)


def everything_on():
    from models.reference import T

    options = {"record_shapes": True, "profile_memory": True, "with_flops": True}
    # PyTorch's with_stack, which gives lines as wherry always does, would cost it much more.
    return (T.profiler.profile if T.__name__ == "torch" else T.profiler.Profiler)(**options)


def seconds_of(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def step_time(step, count, profiler=None):
    with profiler or contextlib.nullcontext():
        seconds = []
        for _ in range(count):
            start = time.perf_counter()
            step()
            if profiler:
                profiler.step()
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def overhead(_):
    """Rounds alternate, so that a drift in the machine's speed meets both alike."""
    step = make_step("mlp", "eager")
    never = [step_time(step, 100) for _ in range(5)]
    rounds = [(step_time(step, 100, everything_on()), step_time(step, 100)) for _ in range(5)]
    on, off = map(min, zip(*rounds))
    return {"never_on_us": min(never) * 1e6, "off_us": off * 1e6, "added_us": (on - off) * 1e6}


def gpt2(args):
    import wherry

    step = make_step("gpt2", "eager", *args.size)
    step()
    wherry.memory.reset_peak()
    on, off, profilers = [], [], []
    for _ in range(args.rounds):
        off.append(step_time(step, 1))
        profilers.append(everything_on())
        on.append(step_time(step, 1, profilers[-1]))
    resident, rows = wherry.memory.resident_peak(), profilers[-1].peak()
    events = list(profilers[-1].events())
    added = [100 * (a / b - 1) for a, b in zip(on, off)]
    return {
        "step_s": statistics.median(off),
        "added_percent_quartiles": statistics.quantiles(added),
        "measuring_the_process_s": sum(e["dur"] for e in events if e.get("cat") == "profiler")
        / 1e6,
        "ops": sum(event.get("cat") == "cpu_op" for event in events),
        "tensor_rows_minus_peak": rows.tensors().total - wherry.memory.peak(),
        "all_rows_over_resident_peak": rows.total / resident,
    }


def seconds_to_open(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        return seconds_of(
            lambda: (page.goto(path.as_uri()), page.wait_for_selector("body[data-ready]"))
        )[0]


def million(_):
    """Counts ops, spans and memory events; ops' children, counters and flows come on top."""
    import wherry

    def counted(event):
        return event.get("cat") in ("cpu_op", "user_annotation") or event["name"] == "[memory]"

    step = make_step("mlp", "eager")
    step()
    step_time(step, 1, sample := everything_on())
    each = sum(map(counted, sample.events()))
    steps = -(-(10**6) // each)
    before = wherry.memory.resident()
    step_time(step, steps, profiler := everything_on())
    result = {"events": each * steps, "dropped": profiler.dropped_events}
    result["recording_mib"] = (wherry.memory.resident() - before) / MIB
    with tempfile.TemporaryDirectory() as folder:
        trace, page = Path(folder, "trace.json"), Path(folder, "page.html")
        for path in (trace, Path(folder, "trace.json.gz")):
            result[f"export{path.suffix}_s"] = seconds_of(lambda p=path: profiler.export(p))[0]
            result[f"size{path.suffix}_mib"] = path.stat().st_size / MIB
        result["recording_and_export_mib"] = (wherry.memory.resident_peak() - before) / MIB
        result["load_s"], loaded = seconds_of(lambda: wherry.profiler.load_profiler_result(trace))
        result["report_s"] = seconds_of(lambda: loaded.report(page))[0]
        result["page_mib"] = page.stat().st_size / MIB
        if shutil.which("chromium"):
            with contextlib.suppress(ImportError):
                result["open_s"] = seconds_to_open(page)
    return result


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK")
    parser.add_argument("--rounds", type=int, default=5, help="pairs of gpt2 steps, at least 2")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args, size = parser.parse_known_args()
    args.size = size
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"no such check: {', '.join(unknown)}; write options as --layers=2")
    for check in args.checks or CHECKS:
        if args.here:
            result = globals()[check](args)
            print(json.dumps({"check": check, "framework": os.environ["FRAMEWORK"], **result}))
            continue
        for framework in CHECKS[check]:
            command = [sys.executable, __file__, check, "--here", f"--rounds={args.rounds}", *size]
            subprocess.run(command, env={**os.environ, "FRAMEWORK": framework}, check=True)


if __name__ == "__main__":
    main()
