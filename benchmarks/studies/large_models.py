"""LoRA on models that are as large as the memory that they run in, or far larger.

    benchmarks/study large_models [CHECK...] [--plan] [--scratch DIR]

The files have the real shapes, and holes for weights, so they take no disk. Memory does not depend
on the values, and a step's time hardly does, but for reading a hole being quicker than a disk.
`--plan` asks for the least budget and takes no step. Exits with 1 if a target is missed.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

from studies.finetune_budgets import MIB, wherry

QWEN3_4B = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
TOKENS = 512


def hollow_model(folder, settings):
    from wherry import bfloat16
    from wherry.models.families import FAMILIES, read_config
    from wherry.tokenizer import Tokenizer

    Tokenizer.of_bytes().save(folder)
    (folder / "config.json").write_text(json.dumps(settings))
    config, header, end = read_config(folder), {}, 0
    for name, parameter in FAMILIES[config.family].build(config, bfloat16).named_parameters():
        start, end = end, end + 2 * math.prod(parameter.shape)
        header[name] = {"dtype": "BF16", "shape": [*parameter.shape], "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
    return folder


def check(scratch, settings, mib, plan, *flags):
    data = scratch / "text.jsonl"
    data.write_text(json.dumps({"text": ("The tide turns. " * TOKENS)[:TOKENS]}) + "\n")
    job = (
        *("--model", hollow_model(scratch / "model", settings), "--data", data),
        *("--out", scratch / "out", "--lora", 8, "--batch", 1, "--length", TOKENS, "--steps", 1),
        *("--held-out", 0, "--memory", f"{mib}MiB", *flags),
    )
    if plan:
        summary = wherry("plan", *job).summary
        return json.dumps(summary), summary["predicted_peak_bytes"] <= mib * MIB
    return wherry("finetune", *job).holds(mib)


def four_bits(scratch, plan):
    """A 4B model in four bits, one example of 512 tokens: in 3 GiB, with no disk."""
    return check(scratch, QWEN3_4B, 3072, plan, "--quantize", "q4_0")


def offloaded(scratch, plan):
    """An 8B model in bfloat16, offloaded: in 512 MiB, with at most 2 GiB of disk."""
    return check(scratch, LLAMA_8B, 512, plan, "--offload", scratch / "offload", "--no-merge")


def main():
    checks = {function.__name__: function for function in (four_bits, offloaded)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=" or ".join(checks))
    parser.add_argument("--plan", action="store_true")
    parser.add_argument("--scratch", help="a folder on a disk")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"there is no check {min(unknown)}")
    missed = False
    print("| target | measured | met |\n| --- | --- | --- |")
    for name in arguments.checks or checks:
        scratch = Path(tempfile.mkdtemp(dir=arguments.scratch))
        try:
            text, met = checks[name](scratch, arguments.plan)
        finally:
            shutil.rmtree(scratch)
        print(f"| {checks[name].__doc__} | {text} | {'yes' if met else 'no'} |", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
