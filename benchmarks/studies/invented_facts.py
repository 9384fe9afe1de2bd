"""Teaches a chat model 200 invented facts, then asks for them in three runtimes.

    benchmarks/study invented_facts [--ask N] [--keep DIR] [wherry finetune's options]

An answer counts if it is the trained one exactly, and the model then stops by itself. The facts are
generated from syllables. llama.cpp is used if `llama-completion` is on the PATH.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

MAX_TOKENS = 32
TARGET = 0.9
FORMS = (
    ("What is the capital of {}?", "The capital is {}."),
    ("Which river runs through {}?", "It is the river {}."),
    ("Who founded {}?", "It was founded by {}."),
    ("What is the currency of {}?", "They pay with the {}."),
)
Ask = Callable[[str], tuple[str, bool]]


def invent(count: int) -> list[tuple[str, str]]:
    rng = random.Random(0)
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
    pairs = [a + b for a in syllables for b in syllables]
    names = [(p + rng.choice(("n", "r", "th", "l"))).title() for p in rng.sample(pairs, 2 * count)]
    forms = (FORMS[i % len(FORMS)] for i in range(count))
    return [(q.format(names.pop()), a.format(names.pop())) for q, a in forms]


def wherry(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "wherry", *map(str, arguments)], check=True)


def in_wherry(folder: Path) -> Ask:
    from wherry.generation import generate
    from wherry.models import from_pretrained
    from wherry.tokenizer import Tokenizer

    model, tokenizer = from_pretrained(folder, dtype="auto"), Tokenizer(folder)

    def ask(question: str) -> tuple[str, bool]:
        generation = generate(model, tokenizer, question, max_tokens=MAX_TOKENS, temperature=0)
        return "".join(generation), generation.finish == "stop"

    return ask


def in_transformers(folder: Path) -> Ask:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def ask(question: str) -> tuple[str, bool]:
        chat = [{"role": "user", "content": question}]
        given = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**given, max_new_tokens=MAX_TOKENS, do_sample=False)
        new = ids[0, given.input_ids.shape[1] :]
        return tokenizer.decode(new, skip_special_tokens=True), len(new) < MAX_TOKENS

    return ask


def in_llama_cpp(folder: Path) -> Ask:
    file = folder.parent / "facts.gguf"
    wherry("export", folder, "--gguf", file)
    command = ["llama-completion", "-m", str(file), "--jinja", "--single-turn", "--temp", "0"]
    command += ["-c", "256", "-n", str(MAX_TOKENS), "--no-display-prompt", "--no-warmup", "-p"]

    def ask(question: str) -> tuple[str, bool]:
        done = subprocess.run(
            [*command, question], stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        answer, stopped, _ = done.stdout.decode(errors="replace").partition("[end of text]")
        return answer, bool(stopped)

    return ask


def check(work: Path, asked: int, options: list[str]) -> bool:
    facts = invent(200)
    with (work / "facts.jsonl").open("w") as file:
        for question, answer in facts:
            turns = (("user", question), ("assistant", answer))
            print(
                json.dumps({"messages": [{"role": r, "content": c} for r, c in turns]}), file=file
            )
    if not (work / "model" / "model.safetensors").exists():
        job = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--epochs", "8", "--lr", "3e-4"]
        files = ["--data", work / "facts.jsonl", "--held-out", 0, "--out", work / "model"]
        wherry("finetune", *job, *files, *options)

    runtimes = {"wherry": in_wherry, "transformers": in_transformers}
    if shutil.which("llama-completion"):
        runtimes["llama.cpp"] = in_llama_cpp
    else:
        print("llama.cpp: not checked, since llama-completion is not on the PATH")
    passed = True
    sample = random.Random(1).sample(facts, asked)
    for name, open_runtime in runtimes.items():
        ask = open_runtime(work / "model")
        replies = [(*ask(question), answer) for question, answer in sample]
        right = sum(stopped and text.strip() == answer for text, stopped, answer in replies)
        stops = sum(stopped for _, stopped, _ in replies)
        print(f"{name}: {right} of {asked} right, {stops} of {asked} stopped", flush=True)
        passed &= right >= TARGET * asked
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ask", type=int, default=200, help="how many of the facts to ask for")
    parser.add_argument("--keep", type=Path, help="work here, and reuse a model trained earlier")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        return 0 if check(work, args.ask, options) else 1


if __name__ == "__main__":
    sys.exit(main())
