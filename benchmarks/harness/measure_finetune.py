"""The main job on one side, as one line of JSON: `wherry finetune`, or transformers with PEFT.

Both sides get the same batches of the built-in text, in float32, with the same learning rates,
no dropout, no weight decay, and clipping at 1. wherry's peak includes loading and saving.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import workloads

LR = 1e-4


def run_wherry(args, folder):
    import wherry

    options = {
        "model": args.model,
        "batch": args.batch,
        "length": args.length,
        "steps": args.steps,
        "lr": LR,
    }
    options.update(warmup=0, clip=1, dropout=0, seed=0, precision="fp32", out=folder / "out")
    options.update(lora=args.lora, memory=args.memory, offload=args.offload)
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    command = [sys.executable, "-m", "wherry", "finetune", "--json", "--held-out=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [{**json.loads(line), "at": time.time()} for line in process.stdout]
    if process.returncode:
        sys.exit(process.returncode)
    steps = [line for line in lines if "seconds" in line and "step" in line]
    return {
        "version": wherry.__version__,
        **workloads.summarize([s["loss"] for s in steps], [s["seconds"] for s in steps]),
        "first_done": steps[0]["at"],
        "peak_mib": lines[-1]["peak_bytes"] // 2**20,
    }


def write_batches(args):
    """Saves what wherry would train on, from a process of its own."""
    from wherry.finetune.data import Batches, DataOptions, prepare
    from wherry.finetune.planning.recipe import Schedule
    from wherry.models.source import Source
    from wherry.tokenizer import Tokenizer

    folder = Source(args.model).folder
    with prepare(DataOptions(held_out=0), Tokenizer(folder), args.length) as data:
        batches = Batches(data.train, args.batch, 0)
        arrays = {f"{n}": [batches[n].inputs, batches[n].targets] for n in range(args.steps)}
    schedule = Schedule(args.steps, LR, 0)
    np.savez(args.to, rates=[schedule.at(n + 1) for n in range(args.steps)], **arrays)


def run_transformers(args, folder):
    file = folder / "batches.npz"
    subprocess.run([sys.executable, __file__, "batches", *sys.argv[2:], f"--to={file}"], check=True)
    saved = np.load(file)

    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    if args.lora:
        import peft

        lora = peft.LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear")
        model = peft.get_peft_model(model, lora)
    model.eval()  # Only dropout depends on it.
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, weight_decay=0, fused=True)
    work = iter([(float(rate), saved[f"{n}"]) for n, rate in enumerate(saved["rates"])])

    def step():
        optimizer.param_groups[0]["lr"], batch = next(work)
        inputs, targets = torch.from_numpy(batch)
        loss = model(inputs, labels=inputs, shift_labels=targets, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return {"version": transformers.__version__, **workloads.time_steps(step, args.steps)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=["wherry", "transformers", "batches"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--lora", type=int, metavar="RANK")
    parser.add_argument("--memory", help="wherry only")
    parser.add_argument("--offload", help="wherry only")
    parser.add_argument("--to", help="the file that `batches` writes")
    args = parser.parse_args()
    if args.side != "wherry" and (args.memory or args.offload):
        parser.error("--memory and --offload are for wherry")
    if args.side == "batches":
        write_batches(args)
        return
    with tempfile.TemporaryDirectory() as folder:
        run = run_wherry if args.side == "wherry" else run_transformers
        print(json.dumps(run(args, Path(folder))))


if __name__ == "__main__":
    main()
