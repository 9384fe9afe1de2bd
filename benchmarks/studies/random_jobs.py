"""Seeded random jobs on small models: each must finish inside the minimum that its refusal names.

    benchmarks/study random_jobs [--jobs 200] [--first 0] [--scratch DIR]

Prints a line for each job, and exits with 1 if one fails. Each job runs on one thread.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import wherry
from wherry._io.tensor_file import Outgoing, write_tensors
from wherry.models.families import FAMILIES, config_from, read_config
from wherry.models.heads import architecture
from wherry.tokenizer import Tokenizer

WORDS = ["oar", "keel", "tide", "wherry", "ferry", "river", "the", "lock", "at", "noon"]
# A child inherits its parent's peak, so a small process stands between this one and the command.
METER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)
"""


_ALTERNATING = ["sliding_attention", "full_attention"]
# What each family needs beside the common settings. `layer_types` repeats.
FAMILY_SETTINGS = {
    "gpt2": {},
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "granite": {"residual_multiplier": 0.4, "logits_scaling": 2.0},
    "mistral": {"sliding_window": 24},
    "phi3": {"partial_rotary_factor": 0.5},
    "smollm3": {"no_rope_layer_interval": 2},
    "gemma3_text": {"sliding_window": 24, "layer_types": _ALTERNATING},
    "gemma4_text": {
        "sliding_window": 24,
        "layer_types": _ALTERNATING,
        "global_head_dim": 32,
        "hidden_size_per_layer_input": 0,
    },
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}
ENCODERS = ["bert", "roberta"]


def write_model(folder, task, pick):
    family = pick.choice([*FAMILY_SETTINGS, *ENCODERS * 4 * (task in ("classify", "embed"))])
    # wherry refuses to make a classifier that transformers has no class for.
    if task == "classify" and not architecture(config_from({"model_type": family}, family), task):
        return write_model(folder, task, pick)
    own = dict(FAMILY_SETTINGS.get(family, {}))
    width, layers = pick.choice([64, 128, 192]), pick.randint(1, 4)
    if "layer_types" in own:
        own["layer_types"] = own["layer_types"] * -(-layers // 2)
        layers = len(own["layer_types"])
    settings = {"n_embd": width, "n_layer": layers, "n_head": 4, "n_positions": 512}
    if family != "gpt2":
        settings = {
            "hidden_size": width,
            "intermediate_size": pick.choice([2, 3]) * width,
            "num_hidden_layers": layers,
            "num_attention_heads": 4,
            "num_key_value_heads": pick.choice([1, 2, 4]),
            "head_dim": width // 4,
            "max_position_embeddings": 512,
            "tie_word_embeddings": pick.random() < 0.5,
            "pad_token_id": 0,
        }
    settings |= own | {"model_type": family, "vocab_size": pick.choice([320, 2048, 12_000])}
    Tokenizer.of_bytes().save(folder)
    (folder / "config.json").write_text(json.dumps(settings))
    dtype, config = pick.choice([wherry.float32, wherry.bfloat16]), read_config(folder)
    shapes = FAMILIES[config.family].build(config, wherry.float32).state_dict()
    values = {name: wherry.randn(p.shape) * 0.02 + (p.ndim == 1) for name, p in shapes.items()}
    if config.tied:
        values.pop("lm_head.weight", None)
    write_tensors(
        folder / "model.safetensors", {n: Outgoing.of(v, dtype) for n, v in values.items()}
    )
    return family


def write_data(path, task, pick):
    """Records of the task, of which a few may be far longer than the rest."""
    usual, outliers = pick.choice([3, 10, 25]), pick.choice([0, 0.04])

    def words():
        count = 70 if pick.random() < outliers else pick.randint(1, usual)
        return " ".join(pick.choices(WORDS, k=count))

    system = " ".join(pick.choices(WORDS, k=15))
    forms = {
        "text": lambda: {"text": words()},
        "chat": lambda: {"prompt": words(), "completion": words()},
        "system": lambda: {"system": system, "prompt": words(), "completion": words()},
        "dpo": lambda: {"prompt": words(), "chosen": f" {words()}.", "rejected": f" {words()}?"},
        "classify": lambda: {"text": words(), "label": pick.choice("abc")},
        "embed": lambda: {"anchor": words(), "positive": words()},
    }
    kind = pick.choice(["text", "chat", "system"]) if task == "sft" else task
    path.write_text("".join(json.dumps(forms[kind]()) + "\n" for _ in range(pick.randint(12, 60))))
    return kind


def choose_flags(folder, task, pick):
    flags = ["--task", task, "--batch", pick.choice([2, 3, 8] + [1] * (task != "embed"))]
    flags += ["--accumulate", pick.choice([1, 1, 2, 5]), "--steps", pick.randint(2, 8)]
    saving = [[], [], [], [], ["--save-dtype", "bfloat16"]]
    if pick.random() < 0.5:
        flags += ["--lora", pick.choice([2, 8])]
        saving += [["--no-merge"], ["--quantize", pick.choice(["q8_0", "q4_0"])]]
    flags += pick.choice(saving)
    for odds, *more in [
        (0.3, "--offload", folder / "offload"),
        (0.2, "--optimizer", "adamw8bit"),
        (0.2, "--clip", 0),
        (0.2, "--dropout", 0.1),
        (0.2, "--save-every", 2),
        (0.2, "--keep", "best"),
        (0.3, "--precision", pick.choice(["fp32", "fp32", "bf16"])),
        (0.1, "--profile", folder / "trace.json"),
    ]:
        flags += more if pick.random() < odds else []
    return flags


def metered(*flags):
    """The exit status, the peak in MiB as the kernel counted it, and standard error."""
    command = [sys.executable, "-m", "wherry", "finetune", "--threads", 1, *flags]
    words = [sys.executable, "-S", "-c", METER, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    status, kib = map(int, done.stdout.split())
    return status, kib / 1024, done.stderr


def trial(seed, folder):
    """Whether the job finished inside its minimum, and a line about it."""
    pick = random.Random(seed)
    wherry.manual_seed(seed)
    task = pick.choice(["sft"] * 6 + ["dpo", "classify", "embed"])
    family = write_model(folder / "model", task, pick)
    kind = write_data(folder / "data.jsonl", task, pick)
    flags = choose_flags(folder, task, pick)
    job = (
        f"{seed}: {family} on {kind}, {' '.join(str(f) for f in flags if not isinstance(f, Path))}"
    )
    flags += ["--model", folder / "model", "--data", folder / "data.jsonl", "--out", folder / "out"]
    _, _, said = metered(*flags, "--memory", "32MiB")
    if not (named := re.search(r"--memory (\d+)MiB", said)):
        return False, f"{job}: no minimum is named\n{said}"
    status, peak, said = metered(*flags, "--memory", f"{named[1]}MiB")
    line = f"{job}: peak {peak:.1f} of {named[1]} MiB"
    return not status and peak <= int(named[1]), line + (f"\n{said[-600:]}" if status else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first job's seed")
    parser.add_argument("--scratch", default=".", help="a folder on a real disk")
    args = parser.parse_args()
    wherry.set_num_threads(1)
    finished = 0
    for seed in range(args.first, args.first + args.jobs):
        with tempfile.TemporaryDirectory(prefix="wherry-benchmark-", dir=args.scratch) as folder:
            held, line = trial(seed, Path(folder).resolve())
        print("ok    " if held else "FAILED", line, flush=True)
        finished += held
    print(f"{finished} of {args.jobs} finished inside the minimum that they named")
    return int(finished < args.jobs)


if __name__ == "__main__":
    sys.exit(main())
