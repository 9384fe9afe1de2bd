"""The tasks classify, embed and dpo, beside Trainer, sentence-transformers and TRL.

    benchmarks/study tasks JOB --banking77 DIR [--steps N] [--no-peer] [-- FLAG...]

DIR holds banking77-train.csv and banking77-test.csv (PolyAI; CC BY 4.0). The jobs are:

    accuracy  classify with no flag but a budget, scored on the test file and through `pipeline`
    classify  the time of --steps steps, beside transformers' Trainer
    embed     pairs of messages with one intent: time, and recall on pairs from the test file
    dpo       a message's own intent over another: time and memory, beside TRL

A side's time is that of its steps, and for dpo of the reference's scores too. FLAGs go to wherry.
"""

import argparse
import collections
import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import peers

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH = {"classify": 32, "embed": 64, "dpo": 4}
DPO_LR, DPO_RANK = 5e-5, 16
TARGETS = {"classify": "time 0.5", "embed": "none", "dpo": "time 0.33, memory 0.25"}


def read(folder, split):
    with open(Path(folder, f"banking77-{split}.csv"), newline="") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def make_rows(job, messages):
    pick = random.Random(0)
    pick.shuffle(messages)
    by_intent = collections.defaultdict(list)
    for text, intent in messages:
        by_intent[intent].append(text)
    if job == "classify":
        return [{"text": text, "label": intent} for text, intent in messages]
    if job == "embed":
        pairs = [pair for texts in by_intent.values() for pair in zip(texts[::2], texts[1::2])]
        pick.shuffle(pairs)
        return [{"anchor": first, "positive": second} for first, second in pairs]

    def answer(intent):
        text = f"This is about {intent.replace('_', ' ')}, so I will pass it to that team."
        return [{"role": "assistant", "content": text}]

    return [
        {
            "prompt": [{"role": "user", "content": f"A customer wrote this to the bank: {text}"}],
            "chosen": answer(intent),
            "rejected": answer(pick.choice(sorted(by_intent.keys() - {intent}))),
        }
        for text, intent in messages
    ]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def wherry(*words):
    command = [sys.executable, "-m", "wherry", *map(str, words), "--json"]
    return [*map(json.loads, subprocess.check_output(command, text=True).splitlines())]


def train_with_wherry(job, data, out, flags):
    """The clock runs from the first use of the weights, so that dpo's reference is counted."""
    from wherry.cli._job import add_job_arguments, job_from
    from wherry.finetune import Listener

    class Timer(Listener):
        started = None

        def status(self, text):
            if text.startswith("scoring"):
                self.started = time.perf_counter()

        def begin(self, done, count):
            self.started = self.started or time.perf_counter()

        def step(self, step):
            steps.append(step)
            self.seconds = time.perf_counter() - self.started

    words = ["--task", job, "--data", data, "--out", out, "--batch", BATCH[job], "--json"]
    words += ["--epochs", 1, "--held-out", 0]
    words += ["--lora", DPO_RANK, "--lr", DPO_LR] if job == "dpo" else []
    add_job_arguments(parser := argparse.ArgumentParser())
    steps, timer = [], Timer()
    job_from(parser.parse_args([*map(str, words), *flags])).run(timer)
    return timer.seconds, [step.loss for step in steps]


def peer_trainer(job, rows, settings):
    """At its fastest on a CPU: bfloat16 if it is native, a fused optimizer and no recomputation."""
    import datasets
    import torch
    import transformers

    data = datasets.Dataset.from_list(rows)
    if job == "classify":
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        data = data.class_encode_column("label").map(lambda row: tokenizer(row["text"]))
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            ENCODER, num_labels=data.features["label"].num_classes
        )
        arguments = transformers.TrainingArguments(**settings, learning_rate=2e-4)
        return transformers.Trainer(model, arguments, None, data, processing_class=tokenizer)
    if job == "embed":
        import sentence_transformers as st
        from sentence_transformers.sentence_transformer import losses

        model = st.SentenceTransformer(ENCODER)
        arguments = st.SentenceTransformerTrainingArguments(**settings, learning_rate=1e-4)
        loss = losses.MultipleNegativesRankingLoss(model)
        return st.SentenceTransformerTrainer(model, arguments, data, loss=loss)
    import peft
    import trl

    dtype = torch.bfloat16 if peers.BF16 else torch.float32
    return trl.DPOTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=dtype),
        args=trl.DPOConfig(**settings, learning_rate=DPO_LR),
        train_dataset=data,
        peft_config=peft.LoraConfig(
            r=DPO_RANK, lora_alpha=2 * DPO_RANK, target_modules="all-linear"
        ),
    )


def train_with_peer(job, data, out):
    settings = {
        "output_dir": out,
        "per_device_train_batch_size": BATCH[job],
        "num_train_epochs": 1,
        "use_cpu": True,
        "bf16": peers.BF16,
        "gradient_checkpointing": False,
        "optim": "adamw_torch_fused",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
    }
    trainer = peer_trainer(job, [*map(json.loads, Path(data).read_text().splitlines())], settings)
    seconds = trainer.train().metrics["train_runtime"]
    return seconds, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def compare(args, folder):
    rows = make_rows(args.job, read(args.banking77, "train"))[: args.steps * BATCH[args.job]]
    data, found = write(folder / "rows.jsonl", rows), {}
    for side in ["wherry"] + ["peer"] * (not args.no_peer):
        command = [sys.executable, __file__, args.job, "--side", side, data, folder / side]
        environment = peers.ENVIRONMENT if side == "peer" else None
        output = subprocess.check_output([*command, "--", *args.flags], env=environment, text=True)
        found[side] = seconds, peak, losses = json.loads(output.splitlines()[-1])
        ends = f"loss {losses[0]:.3f} to {losses[-1]:.3f}"
        print(
            f"{side:7} {len(losses)} steps, {seconds:.1f} s, {peak >> 20:,} MiB, {ends}", flush=True
        )
    if "peer" in found:
        time_share, memory_share = (found["wherry"][i] / found["peer"][i] for i in range(2))
        print(f"ratios  time {time_share:.2f}, memory {memory_share:.2f} ({TARGETS[args.job]})")
    if args.job == "embed":
        pairs = write(folder / "test.jsonl", make_rows("embed", read(args.banking77, "test")))
        [scores] = wherry("eval", "--model", folder / "wherry", "--data", pairs)
        for name in ("recall_at_1", "mrr"):
            print(f"{name} {scores[name]:.1%}, and the base's {scores['base'][name]:.1%}")


def accuracy(args, folder):
    train, test = (Path(args.banking77, f"banking77-{split}.csv") for split in ("train", "test"))
    out, answers, started = folder / "out", folder / "answers.jsonl", time.perf_counter()
    words = ["--task", "classify", "--data", train, "--out", out, "--memory", "400MiB"]
    result = wherry("finetune", *words, *args.flags)[-1]
    print(
        f"trained {result['steps']:,} steps in {time.perf_counter() - started:.0f} s and "
        f"{result['peak_bytes'] >> 20} MiB; held out {result['scores_after']['accuracy']:.1%}",
        flush=True,
    )
    wherry("predict", "--model", out, "--data", test, "--out", answers, "--memory", "400MiB")
    rows = [*map(json.loads, answers.read_text().splitlines())]
    right = sum(row["prediction"] == row["category"] for row in rows) / len(rows)
    print(f"test    {right:.2%} of {len(rows):,} (target 91%)", flush=True)
    if not args.no_peer:
        import transformers

        pipeline = transformers.pipeline("text-classification", str(out), batch_size=32)
        theirs = pipeline([row["text"] for row in rows])
        same = sum(row["prediction"] == answer["label"] for row, answer in zip(rows, theirs))
        print(f"pipeline gives the same label for {same:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["accuracy", *BATCH])
    parser.add_argument("--banking77", metavar="DIR")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--side", nargs=3, help=argparse.SUPPRESS)
    words = [*sys.argv[1:], "--"]
    args = parser.parse_args(words[: words.index("--")])
    args.flags = words[words.index("--") + 1 : -1]
    if args.side:
        side, *paths = args.side
        if side == "peer":
            seconds, losses = train_with_peer(args.job, *paths)
        else:
            seconds, losses = train_with_wherry(args.job, *paths, args.flags)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return print(json.dumps([seconds, peak, losses]))
    if args.banking77 is None:
        parser.error("--banking77 DIR is required")
    with tempfile.TemporaryDirectory(prefix="wherry-benchmark-") as folder:
        return (accuracy if args.job == "accuracy" else compare)(args, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
