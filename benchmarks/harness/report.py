"""Turns results into the tables of a Markdown page.

A table goes between `<!-- begin NAME -->` and `<!-- end NAME -->`, and all else on the page stays.
A table whose marks are missing is added at the end.
"""

import fnmatch
import re

from harness import results as saved
from harness import suite

NAMES = {"torch": "PyTorch", "paddle": "Paddle", "jax": "JAX"}
TITLES = {
    "machine": "Machine",
    "plot": "Step time against memory",
    "gpt2": "GPT-2 124M, batch 8 x 512",
    "resnet18": "ResNet-18, batch 64",
    "mlp": "A small MLP",
    "bf16": "GPT-2 in bfloat16",
    "finetune": "Fine-tuning a 135M Llama, batch 8 x 512",
    "finetune-lora": "The same with LoRA",
    "finetune-small": "LoRA at batch 4 x 512",
    "scale": "Ten times the batch, the depth or the length",
}


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def mib(value):
    return f"{value:,.0f} MiB"


def one_line(row):
    if "error" in row:
        return f"failed: {row['error']}"
    return f"{mib(row['peak_mib'])}, {duration(row['step_s'])} a step"


def label(name):
    _, framework, mode = name.split("/")
    return f"{NAMES.get(framework, framework)} {mode.replace('-', ', ')}"


def table(header, lines):
    def cells(line):
        padded = [*line, *[""] * (len(header) - len(line))]
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in padded) + " |"

    return "\n".join(map(cells, [header, ["---"] * len(header), *lines])) if lines else None


def group_of(rows, group):
    return {name: row for name, row in rows.items() if name.startswith(f"{group}/")}


def working(rows):
    return {name: row for name, row in rows.items() if "error" not in row}


def comparison(rows):
    """The ratios and the losses are against the eager run of PyTorch or transformers."""
    bases = [row for name, row in working(rows).items() if re.search(r"/t\w+/eager$", name)]
    fastest = min((row["step_s"] for row in working(rows).values()), default=None)
    lines = []
    for name, row in rows.items():
        if "error" in row:
            lines.append([label(name), one_line(row)])
            continue
        step = duration(row["step_s"])
        spread = f"{duration(row['low_s'])} to {duration(row['high_s'])}"
        line = [
            label(name),
            mib(row["peak_mib"]),
            f"**{step}**" if row["step_s"] == fastest else step,
        ]
        line += [spread if row["steps"] > 2 or row["low_s"] < row["high_s"] else "one step"]
        line += [str(row["rounds"]), duration(row["first_s"]), duration(row["ready_s"])]
        if bases:
            gap = max(abs(a - b) for a, b in zip(row["losses"], bases[0]["losses"]))
            line += [f"{row['step_s'] / bases[0]['step_s']:.2f}", f"{gap:.1e}"]
        lines.append(line)
    header = ["run", "peak memory", "step", "spread", "rounds", "first step", "first loss after"]
    return table(header + ["step / PyTorch's", "loss - PyTorch's"] * bool(bases), lines)


def scaling(rows):
    base = working(rows).get("scale/wherry/base")
    lines = []
    for name, row in rows.items() if base else ():
        factor = name.rpartition("/")[2]
        line = [factor if row is base else f"10 x {factor}"]
        if "error" in row:
            lines.append([*line, one_line(row)])
            continue
        flops = suite.gpt2_flops(**suite.scaled(factor)) / suite.gpt2_flops(**suite.SCALE_BASE)
        line += [mib(row["peak_mib"]), duration(row["step_s"])]
        lines.append([*line, f"{row['step_s'] / base['step_s']:.1f}x", f"{flops:.1f}x"])
    return table(["size", "peak memory", "step", "time", "arithmetic"], lines)


def combined(results):
    runs = results["runs"]
    return {name: saved.combine(runs[name]) for name in suite.RUNS if name in runs}


def targets(results):
    rows, lines = combined(results), []
    for target in suite.TARGETS:
        if target.run not in rows:
            continue
        what = {"step_s": "step", "peak_mib": "peak"}[target.key]
        line = [f"{target.run.partition('/')[0]}, {label(target.run)}"]
        peers = fnmatch.filter(working(rows), target.against or "")
        if "error" in rows[target.run]:
            lines.append([*line, what, "", "failed", "**missed**"])
            continue
        value = rows[target.run][target.key]
        if target.against is None:
            line += [what, mib(target.limit), mib(value)]
        elif peers:
            peer = min(peers, key=lambda name: rows[name][target.key])
            value /= rows[peer][target.key]
            best = f"the best of {len(peers)} peers, " if "*" in target.against else ""
            line += [f"{what} / {best}{label(peer)}", f"{target.limit:.2f}", f"{value:.2f}"]
        else:
            continue
        lines.append([*line, "met" if value <= target.limit else "**missed**"])
    return table(["run", "measure", "at most", "measured", ""], lines)


def machine(results, rows):
    versions = {name.split("/")[1]: row["version"] for name, row in working(rows).items()}
    software = ", ".join(f"{NAMES.get(name, name)} {version}" for name, version in versions.items())
    starts = sorted({sample["began"] for run in results["runs"].values() for sample in run})
    calls = "one run" if len(starts) == 1 else f"{len(starts)} runs"
    hardware = "{cpu}, {threads} threads, {memory_gib} GiB".format(**results["machine"])
    return f"{hardware}; {software}. From {calls} of `benchmarks/run.py`, on {starts[-1][:10]}."


def write(results, page):
    rows = combined(results)
    if not rows:
        raise SystemExit("there are no results to report")
    sections = {"machine": machine(results, rows)}
    points = {label(name): row for name, row in working(group_of(rows, "gpt2")).items()}
    if points:
        from harness import plot

        plot.draw(points, page.with_name("step-time.svg"))
        sections["plot"] = (
            "![GPT-2's step time against the peak memory of the process](step-time.svg)"
        )
    for group in dict.fromkeys(name.partition("/")[0] for name in suite.RUNS):
        make = scaling if group == "scale" else comparison
        sections[group] = make(group_of(rows, group))

    text = page.read_text() if page.exists() else "# Performance\n"
    for name, title in TITLES.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        block = f"{begin}\n{sections.get(name) or 'Not measured.'}\n{end}"
        before, marked, rest = text.partition(begin)
        if marked and end not in rest:
            raise SystemExit(f"{page} has {begin} and no {end}")
        if marked:
            text = before + block + rest.partition(end)[2]
        elif sections.get(name):
            text += f"\n## {title}\n\n{block}\n"
    page.write_text(text)
