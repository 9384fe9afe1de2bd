"""Trains transformers' models in PyTorch, then in wherry with half of PyTorch's peak as the budget.

    benchmarks/study from_torch [bert gpt2 ...] [--steps N]

Each framework runs in a fresh process. wherry's loads the converted model, and never imports
PyTorch. The batches are large enough that activations are two thirds of PyTorch's peak or more.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WIDTH, LAYERS, LENGTH = 128, 6, 128
BATCH = {
    "bert": 160,
    "distilbert": 160,
    "vit": 160,
    "resnet": 256,
    "gpt2": 80,
    "llama": 96,
    "t5": 80,
    "whisper": 96,
}


def status_mib(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) // 1024


def train(T, model, batch, steps, wrap):
    optimizer = T.optim.AdamW(model.parameters(), lr=1e-4)

    @wrap
    def step():
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        return loss.detach()

    # All that is not activations: what is there now, the gradients and two moments.
    fixed = status_mib("VmRSS") + 3 * sum(p.nbytes for p in model.parameters()) / 2**20
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        losses.append(step().item())
        seconds.append(time.perf_counter() - start)
    step_s = statistics.median(seconds[1:] or seconds)
    return {"peak_mib": status_mib("VmHWM"), "fixed_mib": fixed, "step_s": step_s, "losses": losses}


def in_pytorch(name, folder, steps):
    """Measures PyTorch, and only then converts the model, with its first weights."""
    import torch

    from models import hub

    def fresh():
        torch.manual_seed(0)
        model = hub.make_model(name, WIDTH, LAYERS, LENGTH)
        return model, hub.make_batch(name, BATCH[name], LENGTH)

    result = train(torch, *fresh(), steps, lambda step: step)
    import wherry

    original, batch = fresh()
    model = wherry.from_torch(original)
    model.trace(**batch)
    model.save(f"{folder}/model", variants=False)
    wherry.save({key: wherry.from_dlpack(x) for key, x in batch.items()}, f"{folder}/batch")
    return result


def in_wherry(budget_mib, folder, steps):
    import wherry

    model, batch = wherry.interop.load(f"{folder}/model"), wherry.load(f"{folder}/batch")
    result = train(wherry, model, batch, steps, wherry.to_static(memory=f"{budget_mib}MiB"))
    assert "torch" not in sys.modules
    return result


def in_child(*call):
    command = [sys.executable, __file__, "--child", json.dumps(call)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def compare(name, steps):
    """Prints one row, and gives whether the model met every target."""
    with tempfile.TemporaryDirectory() as folder:
        theirs = in_child("pytorch", name, folder, steps)
        budget = theirs["peak_mib"] // 2
        ours = in_child("wherry", budget, folder, steps)
    share = 1 - theirs["fixed_mib"] / theirs["peak_mib"]
    error = max(abs(a / b - 1) for a, b in zip(ours["losses"], theirs["losses"]))
    met = ours["peak_mib"] <= budget and error <= 1e-3 and share >= 2 / 3
    print(
        f"| {name} | {theirs['peak_mib']} | {share:.0%} | {budget} | {ours['peak_mib']} "
        f"| {ours['step_s'] / theirs['step_s']:.2f}x | {error:.0e} | {'yes' if met else 'no'} |",
        flush=True,
    )
    return met


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(BATCH)}; all by default")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        framework, *call = args.child
        print(json.dumps({"pytorch": in_pytorch, "wherry": in_wherry}[framework](*call)))
        return
    if unknown := set(args.names) - set(BATCH):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    heads = (
        "model | PyTorch MiB | activations | budget MiB | wherry MiB | step time | loss error | met"
    )
    print(f"| {heads} |\n|{' --- |' * 8}", flush=True)
    met = [compare(name, args.steps) for name in args.names or BATCH]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
