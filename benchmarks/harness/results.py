"""The file of results: the machine, and each run's samples."""

import json
import os
import platform
import re
import statistics
from pathlib import Path

VERSION = 1


def describe_machine(threads):
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    return {
        "cpu": name[1] if name else platform.machine(),
        "threads": threads,
        "memory_gib": round(memory / 2**30),
    }


def empty(machine):
    return {"version": VERSION, "machine": machine, "runs": {}}


def load(path):
    try:
        results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read the results in {path}: {error}") from None
    if not isinstance(results, dict) or results.get("version") != VERSION:
        raise SystemExit(f"{path} does not hold results of version {VERSION}")
    return results


def save(results, path):
    aside = path.with_name(f"{path.name}.part")
    aside.write_text(json.dumps(results, indent=1) + "\n")
    aside.replace(path)


def combine(samples):
    """One row from a run's samples: the median time, the whole spread, and the highest peak."""
    failed = [sample for sample in samples if "error" in sample]
    row = {**(failed or samples)[0], "rounds": len(samples)}
    rules = dict.fromkeys(("step_s", "first_s", "ready_s"), statistics.median)
    for key, rule in {**rules, "low_s": min, "high_s": max, "peak_mib": max}.items():
        if key in row:
            row[key] = rule(sample[key] for sample in samples)
    return row
