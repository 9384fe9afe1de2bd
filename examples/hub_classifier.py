"""Fine-tunes a text classifier from the hub under a memory budget, through `wherry.from_torch`.

    python examples/hub_classifier.py [--data labelled.csv] [--memory 1GiB] [--out FOLDER]

The CSV has the columns `text` and `label`. Without one, the task is to tell which module of the
standard library a docstring comes from. This needs PyTorch and transformers.
"""

import argparse
import csv
import importlib
import inspect
import random

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import wherry


def docstrings():
    examples = {}
    for name in ("decimal", "logging", "os", "calendar", "statistics", "threading"):
        members = [member for _, member in inspect.getmembers(importlib.import_module(name))]
        for owner in filter(inspect.isclass, members[:]):
            members += [member for key, member in vars(owner).items() if key[0] != "_"]
        for member in filter(inspect.isroutine, members):
            if member.__doc__:
                examples.setdefault(" ".join(member.__doc__.split()), name)
    return list(examples.items())


def read_examples(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if not {"text", "label"} <= set(reader.fieldnames or ()):
            raise SystemExit(f"{path} needs the columns 'text' and 'label'")
        return [(row["text"], row["label"]) for row in reader if row["text"] and row["label"]]


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--data")
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--length", type=int, default=48)
    parser.add_argument("--lr", type=float, default=2e-4)
    parser.add_argument("--out", help="a folder for the trained model, which transformers loads")
    return parser.parse_args()


def main():
    args = parse_arguments()
    examples = read_examples(args.data) if args.data else docstrings()
    if len(examples) < 10:
        raise SystemExit(f"at least 10 examples are needed, and there are {len(examples)}")
    random.seed(0)
    torch.manual_seed(0)
    wherry.manual_seed(0)
    random.shuffle(examples)
    held_out, training = examples[: len(examples) // 5], examples[len(examples) // 5 :]
    classes = sorted({label for _, label in examples})

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    original = AutoModelForSequenceClassification.from_pretrained(
        args.model, id2label=dict(enumerate(classes)), ignore_mismatched_sizes=True
    )
    model = wherry.from_torch(original)
    optimizer = wherry.optim.AdamW(model.parameters(), lr=args.lr)

    def encode(part):
        texts, labels = zip(*part)
        fields = tokenizer(
            list(texts), padding="max_length", truncation=True, max_length=args.length
        )
        fields["labels"] = [classes.index(label) for label in labels]
        return {name: wherry.tensor(values) for name, values in fields.items()}

    @wherry.to_static(memory=args.memory)
    def step(batch):
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        return loss

    @wherry.to_static(memory=args.memory)
    def count_right(batch):
        with wherry.no_grad():
            return (model(**batch).logits.argmax(1) == batch["labels"]).sum()

    def accuracy():
        model.eval()
        parts = (held_out[i : i + args.batch] for i in range(0, len(held_out), args.batch))
        return sum(count_right(encode(part)).item() for part in parts) / len(held_out)

    print(f"held-out accuracy before: {accuracy():.1%}")
    model.train()
    for number in range(1, args.steps + 1):
        loss = step(encode(random.sample(training, min(args.batch, len(training)))))
        if number % 10 == 0:
            print(f"step {number}: loss {loss:.3f}")
    print(f"held-out accuracy after: {accuracy():.1%}")
    print(f"peak memory: {wherry.memory.resident_peak() >> 20} MiB, with a budget of {args.memory}")
    if args.out:
        model.write_back().save_pretrained(args.out)
        tokenizer.save_pretrained(args.out)


if __name__ == "__main__":
    main()
