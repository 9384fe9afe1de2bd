"""LoRA on models that are as large as the memory that they run in, or far larger.

    benchmarks/study large_models [CHECK...] [--plan] [--scratch DIR]

The files for memory have the real shapes, and holes for weights, so they take no disk. Memory does
not depend on the values. `--plan` takes no step, and gives the predicted peak. `speed` needs
llama.cpp's `llama-quantize`. Exits with 1 if a target is missed.
"""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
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


def hollow_q4_k_m(folder):
    """As llama.cpp mixes it: six bits for the head, and for half of the values and ways down."""
    import gguf
    import numpy as np

    from wherry.export.architecture import add_architecture
    from wherry.export.vocabulary import add_vocabulary
    from wherry.models import read_config
    from wherry.models.gguf.names import description_of, places
    from wherry.tokenizer import Tokenizer

    config, path, total = read_config(folder), folder / "model.gguf", 0
    writer = gguf.GGUFWriter(path, description_of(config).architecture)
    add_architecture(writer, config)
    add_vocabulary(writer, Tokenizer(folder), config.vocab_size)
    wider = [f"blk.{i}.{n}." for i in range(0, config.layers, 2) for n in ("attn_v", "ffn_down")]
    for place in places(config):
        name = "Q6_K" if place.name.startswith((*wider, "token_embd.", "output.")) else "Q4_K"
        kind = gguf.GGMLQuantizationType[name if len(place.shape) == 2 else "F32"]
        size = math.prod(gguf.quant_shape_to_byte_shape(place.shape, kind))
        writer.add_tensor_info(place.name, place.shape, np.dtype("f4"), size, raw_dtype=kind)
        total += writer.ggml_pad(size, writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(writer.ggml_pad(path.stat().st_size, writer.data_alignment) + total)
    return path


def random_model(folder, settings):
    from wherry import bfloat16
    from wherry.models import from_pretrained, save_pretrained
    from wherry.models.loading import randomize

    model = from_pretrained(hollow_model(folder.with_name("hollow"), settings), dtype=bfloat16)
    randomize(model)
    save_pretrained(model, folder)
    return folder


@contextmanager
def disk_taken(folder):
    """Watches the free space, since offloaded tensors lie in files that have no names."""
    free, done, taken = shutil.disk_usage(folder).free, threading.Event(), [0]

    def watch():
        while not done.wait(0.2):
            taken.append(free - shutil.disk_usage(folder).free)

    threading.Thread(target=watch).start()
    try:
        yield taken
    finally:
        done.set()


def job(scratch, model, tokens=TOKENS, steps=1):
    data = scratch / "text.jsonl"
    data.write_text(json.dumps({"text": ("The tide turns. " * tokens)[:tokens]}) + "\n")
    return (
        *("--model", model, "--data", data, "--out", scratch / "out", "--lora", 8, "--batch", 1),
        *("--length", TOKENS, "--steps", steps, "--held-out", 0),
    )


def check(scratch, model, mib, plan, *flags):
    flags = (*job(scratch, model), "--memory", f"{mib}MiB", *flags)
    if plan:
        summary = wherry("plan", *flags).summary
        return json.dumps(summary), summary["predicted_peak_bytes"] <= mib * MIB
    with disk_taken(scratch) as taken:
        text, met = wherry("finetune", *flags).holds(mib)
    return f"{text}; {max(taken) / MIB:.0f} MiB of disk", met and max(taken) <= 2048 * MIB


def four_bits(scratch, plan):
    """A 4B model with `--quantize q4_0`, one example of 512 tokens: in 3 GiB, with no offload."""
    model = hollow_model(scratch / "model", QWEN3_4B)
    return check(scratch, model, 3072, plan, "--quantize", "q4_0")


def q4_k_m(scratch, plan):
    """The same from a Q4_K_M file."""
    return check(scratch, hollow_q4_k_m(hollow_model(scratch / "model", QWEN3_4B)), 3072, plan)


def offloaded(scratch, plan):
    """An 8B model in bfloat16, offloaded: in 512 MiB, with at most 2 GiB of disk."""
    model = hollow_model(scratch / "model", LLAMA_8B)
    return check(scratch, model, 512, plan, "--offload", scratch / "offload", "--no-merge")


def speed(scratch, plan):
    """A step on a Q4_K_M base: at most 1.1 times the time on the bfloat16 one."""
    from wherry.export import export_gguf

    if plan:
        return "not measured", True
    # A twelfth of the 4B model: every matrix but the embedding keeps its shape.
    settings = QWEN3_4B | {"num_hidden_layers": 3, "vocab_size": 12672}
    wide, narrow = random_model(scratch / "model", settings), scratch / "narrow.gguf"
    file, _ = export_gguf(wide, scratch / "wide.gguf")
    subprocess.run(["llama-quantize", file, narrow, "Q4_K_M"], check=True, capture_output=True)
    texts, met = [], True
    for tokens in (TOKENS, 64):
        seconds = [
            wherry("finetune", *job(scratch, model, tokens, 5), "--no-merge").step_seconds
            for model in (narrow, wide) * 3
        ]
        first, second = statistics.median(seconds[::2]), statistics.median(seconds[1::2])
        texts.append(f"{tokens} tokens: {first:.2f} s and {second:.2f} s, or {first / second:.2f}")
        met = met and first <= 1.1 * second
    return "; ".join(texts), met


def main():
    checks = {function.__name__: function for function in (four_bits, q4_k_m, offloaded, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=" or ".join(checks))
    parser.add_argument("--plan", action="store_true")
    parser.add_argument("--scratch", help="a folder on a disk")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"there is no check {min(unknown)}")
    missed = False
    print("| target | measured | met |\n| --- | --- | --- |")
    # `speed` comes last: it grows this process, whose peak a child's would then start from.
    for name in (name for name in checks if name in (arguments.checks or checks)):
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
