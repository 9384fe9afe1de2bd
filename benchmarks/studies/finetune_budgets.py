"""Runs `wherry finetune` at full size, and checks each memory budget from outside the process.

    benchmarks/study finetune_budgets [CHECK...] [--scratch DIR]

Prints a Markdown table, and exits with 1 if a target is missed. The 1.1B checks need 22 GiB of
disk in the scratch folder; `default` needs transformers.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

MIB = 1 << 20
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# TinyLlama's shapes.
LLAMA_1B = {
    "model_type": "llama",
    "vocab_size": 32000,
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 22,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "torch_dtype": "bfloat16",
}


@dataclass
class Run:
    steps: list
    summary: dict
    peak: int
    seconds: float

    @property
    def step_seconds(self):
        return statistics.median(step["seconds"] for step in self.steps[1:] or self.steps)

    def holds(self, mib):
        predicted = self.summary["predicted_peak_bytes"]
        text = (
            f"peak {self.peak / MIB:.0f} MiB of {mib}, predicted {predicted / MIB:.0f}; "
            f"{self.step_seconds:.1f} s a step"
        )
        return text, self.peak <= mib * MIB


def wherry(*arguments):
    """The peak is the kernel's: the largest of the process and any child of it."""
    command = [sys.executable, "-m", "wherry", *map(str, arguments), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        rows = [json.loads(line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(rows[:-1], rows[-1], usage.ru_maxrss * 1024, time.perf_counter() - started)


def finetune(scratch, model, batch, *options, steps=2):
    shape = ("--batch", batch, "--length", 512, "--steps", steps, "--held-out", 0.003)
    return wherry("finetune", "--model", model, "--out", scratch / "out", *shape, *options)


def offloaded(scratch, mib):
    return "--memory", f"{mib}MiB", "--offload", scratch / "offload"


def random_llama(scratch):
    import wherry
    from wherry._io.tensor_file import Outgoing, row_spans, write_tensors
    from wherry.models.families import FAMILIES, read_config
    from wherry.tokenizer import Tokenizer

    def noise(shape):
        def blocks():
            for first, end in row_spans(shape):
                yield wherry.randn(end - first, *shape[1:]) * 0.02 + float(len(shape) == 1)

        return Outgoing(shape, wherry.bfloat16, blocks)

    folder = scratch / "llama-1.1b"
    if not folder.exists():
        Tokenizer.of_bytes().save(folder)
        (folder / "config.json").write_text(json.dumps(LLAMA_1B))
        wherry.manual_seed(0)
        shapes = FAMILIES["llama"].build(read_config(folder), wherry.float32).named_parameters()
        write_tensors(folder / "model.safetensors", {n: noise(tuple(p.shape)) for n, p in shapes})
    return folder


COMPARE = """
import sys, torch, transformers, wherry
ids = torch.randint(50257, (2, 64), generator=torch.Generator().manual_seed(0))
with torch.no_grad(), wherry.no_grad():
    theirs = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])(ids).logits
    ours = wherry.models.from_pretrained(sys.argv[1])(wherry.from_numpy(ids.numpy()))
print(abs(ours.numpy() - theirs.numpy()).max())
"""


def default(scratch):
    """No arguments: the loss falls, transformers agrees to 1e-3, `plan` is within 30%."""
    estimate = wherry("plan", "--out", scratch / "out").summary["step_seconds"]
    run = wherry("finetune", "--out", scratch / "out")
    gap = float(subprocess.check_output([sys.executable, "-c", COMPARE, scratch / "out"]))
    before, after = run.summary["eval_loss_before"], run.summary["eval_loss_after"]
    text = (
        f"{run.seconds:.0f} s; held-out loss {before:.3f} to {after:.3f}; peak "
        f"{run.peak / MIB:.0f} MiB; logits within {gap:.1e}; {run.step_seconds:.2f} s a step, "
        f"estimated {estimate:.2f}"
    )
    return text, after < before and gap <= 1e-3 and abs(estimate / run.step_seconds - 1) <= 0.3


def gpt2(scratch):
    """GPT-2 124M, batch 8 x 512, in 2 GiB."""
    return finetune(scratch, "openai-community/gpt2", 8, "--memory", "2GiB").holds(2048)


def offload(scratch):
    """135M Llama, batch 4 x 512, offloaded in 512 MiB, with the losses of no budget."""
    free = finetune(scratch, SMOL, 4, steps=3)
    run = finetune(scratch, SMOL, 4, *offloaded(scratch, 512), steps=3)
    gap = max(abs(a["loss"] - b["loss"]) for a, b in zip(free.steps, run.steps, strict=True))
    text, holds = run.holds(512)
    return (
        f"{text} ({free.step_seconds:.1f} with no budget); losses within {gap:.0e}",
        holds and gap <= 1e-3,
    )


def text(scratch):
    """The same budget, with 100 MB of training text."""
    page = "\n".join(topics.values()).encode()
    with (scratch / "large.txt").open("wb") as file:
        while file.tell() < 100_000_000:
            file.write(page)
    (scratch / "small.txt").write_bytes(topics["assert"].encode())
    shape = ("--batch", 4, "--length", 512, "--steps", 1, *offloaded(scratch, 512))
    data = ("--data", scratch / "large.txt", "--eval-data", scratch / "small.txt")
    run = wherry("finetune", "--model", SMOL, "--out", scratch / "out", *shape, *data)
    described, holds = run.holds(512)
    return f"{described}; {run.summary['tokens']:,} tokens", holds


def lora(scratch):
    """LoRA, 135M Llama, batch 4 x 512, in 600 MiB with no offload; `plan` within 30%."""
    options = ("--lora", 16, "--memory", "600MiB")
    plan = wherry("plan", "--model", SMOL, "--batch", 4, "--length", 512, *options)
    run = finetune(scratch, SMOL, 4, *options, steps=3)
    estimate = plan.summary["step_seconds"]
    described, holds = run.holds(600)
    close = abs(estimate / run.step_seconds - 1) <= 0.3
    return f"{described}, estimated {estimate:.1f}", holds and close


def _long(scratch, mib, *options):
    shape = ("--batch", 1, "--length", 8192, "--steps", 1, "--held-out", 0, "--lora", 16)
    return wherry("finetune", "--model", SMOL, "--out", scratch / "out", *shape, *options).holds(
        mib
    )


def long(scratch):
    """LoRA, 135M Llama, one example of 8,192 tokens, in 560 MiB."""
    return _long(scratch, 560, "--memory", "560MiB")


def long_offloaded(scratch):
    """The same, offloaded in 200 MiB."""
    return _long(scratch, 200, *offloaded(scratch, 200))


def large(scratch):
    """1.1B Llama, batch 1 x 512, offloaded in 1 GiB, for two steps and the save."""
    return finetune(scratch, random_llama(scratch), 1, *offloaded(scratch, 1024)).holds(1024)


def large_lora(scratch):
    """LoRA, 1.1B Llama, batch 1 x 512, offloaded in 512 MiB."""
    options = ("--lora", 16, *offloaded(scratch, 512))
    return finetune(scratch, random_llama(scratch), 1, *options).holds(512)


def _rounded(scratch, share, *options):
    job = (
        "finetune",
        "--out",
        scratch / "out",
        "--batch",
        2,
        "--steps",
        200,
        "--precision",
        "fp32",
    )
    exact, other = (wherry(*job, *flags).summary["eval_loss_after"] for flags in ((), options))
    return f"held-out loss {other:.4f}, and {exact:.4f} in float32", abs(other / exact - 1) <= share


def int16(scratch):
    """distilgpt2, batch 2 x 128, 200 steps: int16 ends within 0.5% of float32."""
    return _rounded(scratch, 0.005, "--precision", "int16")


def bf16(scratch):
    """The same in bfloat16, within 1%."""
    return _rounded(scratch, 0.01, "--precision", "bf16")


def adamw8bit(scratch):
    """The same with 8-bit AdamW, within 1%."""
    return _rounded(scratch, 0.01, "--optimizer", "adamw8bit")


def usage(_):
    """`wherry --help` in under 0.3 s."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "wherry", "--help"])
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times):.3f} s", statistics.median(times) < 0.3


CHECKS = {
    check.__name__: check
    for checks in (
        (usage, default, gpt2, offload, text, lora, long, long_offloaded, large, large_lora),
        (int16, bf16, adamw8bit),
    )
    for check in checks
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--scratch", default=".", help="a folder on a real disk")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)}")
    missed = False
    print("| target | measured | met |\n| --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory(prefix="wherry-benchmark-", dir=args.scratch) as folder:
        for name in args.checks or CHECKS:
            try:
                measured, met = CHECKS[name](Path(folder))
            except subprocess.CalledProcessError as error:
                measured, met = f"failed with status {error.returncode}", False
            print(f"| {CHECKS[name].__doc__} | {measured} | {'yes' if met else 'NO'} |", flush=True)
            shutil.rmtree(Path(folder, "out"), ignore_errors=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
