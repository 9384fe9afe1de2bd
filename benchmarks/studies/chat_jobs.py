"""Two chat jobs with LoRA, beside TRL's SFTTrainer with PEFT and an earlier release of wherry.

    benchmarks/study chat_jobs [--earlier PYTHON] [--steps N] [JOB...] [--sides SIDE...]

PYTHON is an interpreter that has release 0.1. Every side trains for one epoch on the same
examples, with rank 16 and batch 8. A side's time is that of its steps; `whole` adds starting,
loading and saving. The chats are made of sentences from Python's own reference.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from harness import peers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANK, BATCH, LR = 16, 8, 5e-4
# A chat's template adds about this many tokens, with the model's own system prompt.
TEMPLATE_TOKENS = 32
# The speed that each job should have, as a multiple of that of the earlier release and of TRL.
TARGETS = {"system": {"earlier": 4, "trl": 8}, "answers": {"earlier": 1.6, "trl": 4}}


def write_chats(job, count, model, path):
    from wherry.models import resolve
    from wherry.tokenizer import Tokenizer

    tokenizer, pick = Tokenizer(resolve(model, weights=False)), random.Random(0)
    prose = " ".join(
        re.findall(r"[A-Z][a-z]+(?: [a-z,]+){5,}\.", " ".join(" ".join(topics.values()).split()))
    )
    ids = tokenizer.encode(prose, start=False)

    def turn(role, tokens):
        first = pick.randrange(len(ids) - tokens)
        return {"role": role, "content": tokenizer.decode(ids[first : first + tokens]).strip()}

    def chat():
        if job == "system":
            prompt, answer = [system, turn("user", pick.randint(10, 70))], pick.randint(5, 35)
        else:
            own = pick.randint(40, 400) - TEMPLATE_TOKENS
            question = max(2, own // 8)
            prompt, answer = [turn("user", question)], own - question
        return {"prompt": prompt, "completion": [turn("assistant", answer)]}

    system = turn("system", 225)
    path.write_text("".join(json.dumps(chat()) + "\n" for _ in range(count)))


def run_wherry(args, data, out, *flags, python=sys.executable):
    command = [python, "-m", "wherry", "finetune", "--model", args.model, "--data", data]
    command += ["--out", out, "--lora", RANK, "--batch", BATCH, "--lr", LR, "--epochs", 1]
    command += ["--held-out", 0, "--json", *flags]
    output = subprocess.check_output(list(map(str, command)), text=True)
    *steps, result = map(json.loads, output.splitlines())
    return {
        "seconds": sum(step["seconds"] for step in steps),
        "losses": [step["loss"] for step in steps],
        "tokens": sum(step["batch_tokens"] for step in steps),
        "positions": sum(step.get("positions", 0) for step in steps),
        "peak": result["peak_bytes"],
    }


def train_with_trl(model, data, out):
    """At its fastest on a CPU: bfloat16 if native, no recomputation, and batches of like length."""
    import resource

    import datasets
    import peft
    import torch
    import transformers
    import trl

    seconds, dtype = [], torch.bfloat16 if peers.BF16 else torch.float32

    class Timer(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            self.started = time.perf_counter()

        def on_step_end(self, *_, **__):
            seconds.append(time.perf_counter() - self.started)

    settings = trl.SFTConfig(
        output_dir=out,
        use_cpu=True,
        bf16=peers.BF16,
        gradient_checkpointing=False,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        per_device_train_batch_size=BATCH,
        learning_rate=LR,
        num_train_epochs=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    trainer = trl.SFTTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype),
        args=settings,
        train_dataset=datasets.Dataset.from_list(
            [*map(json.loads, Path(data).read_text().splitlines())]
        ),
        peft_config=peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"),
        callbacks=[Timer()],
    )
    trainer.train()
    trainer.save_model()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"seconds": sum(seconds), "peak": peak}))


def run_side(side, args, data, out):
    started = time.perf_counter()
    if side == "trl":
        command = [sys.executable, __file__, "--model", args.model, "--as-trl", data, out]
        output = subprocess.check_output(command, env=peers.ENVIRONMENT, text=True)
        figures = json.loads(output.splitlines()[-1])
    elif side == "earlier":
        figures = run_wherry(args, data, out, python=args.earlier)
    else:
        figures = run_wherry(args, data, out, *(("--precision", side) if side != "wherry" else ()))
    return figures | {"whole": time.perf_counter() - started}


def report(job, results):
    own = results.get("wherry")
    for side, found in results.items():
        line = f"{job:8} {side:8} steps {found['seconds']:7.1f} s, whole {found['whole']:7.1f} s, "
        line += f"peak {found['peak'] >> 20:,} MiB"
        if found.get("positions"):
            line += f"; {found['positions']:,} positions for {found['tokens']:,} tokens"
        if own and side in TARGETS[job]:
            ratio = found["seconds"] / own["seconds"]
            line += f"; wherry is {ratio:.2f} times as fast (target {TARGETS[job][side]})"
        print(line, flush=True)
    for first, second in (("fp32", "earlier"), ("wherry", "fp32")):
        if first in results and second in results:
            pairs = zip(results[first]["losses"], results[second]["losses"], strict=True)
            gap = max(abs(a - b) for a, b in pairs)
            print(f"{job:8} {first}'s losses are within {gap:.1e} of {second}'s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=" or ".join(TARGETS))
    parser.add_argument("--sides", nargs="+", choices=["wherry", "fp32", "earlier", "trl"])
    parser.add_argument("--earlier", metavar="PYTHON")
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--as-trl", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_trl:
        return train_with_trl(args.model, *args.as_trl)
    sides = args.sides or ["wherry", "fp32", *(["earlier"] if args.earlier else []), "trl"]
    if unknown := set(args.jobs) - set(TARGETS):
        parser.error(f"there is no job {min(unknown)}")
    if "earlier" in sides and not args.earlier:
        parser.error("the side `earlier` needs --earlier PYTHON")
    for job in args.jobs or TARGETS:
        with tempfile.TemporaryDirectory(prefix="wherry-benchmark-") as folder:
            data = Path(folder, "chats.jsonl")
            write_chats(job, args.steps * BATCH, args.model, data)
            report(job, {side: run_side(side, args, data, Path(folder, side)) for side in sides})
    return 0


if __name__ == "__main__":
    sys.exit(main())
