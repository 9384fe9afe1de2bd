"""Whether an adapter that was trained on a GGUF file gives its answers in llama.cpp and Ollama.

It trains LoRA with a system prompt on a few of Banking77's intents (PolyAI; CC BY 4.0), and asks
each runtime for test messages' intents, with no system prompt typed. The merged files show what
rounding costs. DIR holds banking77-train.csv and banking77-test.csv.
"""

import argparse
import collections
import csv
import json
import subprocess
import sys
from pathlib import Path

import wherry
from harness.servers import ask, llama_server, ollama_server
from wherry.export import export

SYSTEM = "Answer with the intent of the customer's message, and nothing else."
MAX_TOKENS = 16


def write_rows(source, target, intents, each):
    by_intent = collections.defaultdict(list)
    with source.open(newline="") as file:
        for row in csv.DictReader(file):
            by_intent[row["category"]].append(row["text"].strip())
    chosen = sorted(by_intent)[:: len(by_intent) // intents][:intents]
    rows = [{"prompt": text, "completion": i} for i in chosen for text in by_intent[i][:each]]
    target.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def command(*words):
    subprocess.run([sys.executable, "-m", "wherry", *map(str, words)], check=True, stdout=2)


def in_ollama(result, chats):
    options = {"num_predict": MAX_TOKENS, "num_thread": wherry.get_num_threads()}
    request = {"model": "model", "stream": False, "options": options}
    with ollama_server(result.modelfile) as host:
        replies = [ask(host, "api/chat", request | {"messages": chat}) for chat in chats]
    return [reply["message"]["content"] for reply in replies]


def in_llama_cpp(result, chats):
    with llama_server(*result.llama_cpp_flags, "-t", wherry.get_num_threads()) as host:
        requests = ({"messages": chat, "max_tokens": MAX_TOKENS} for chat in chats)
        replies = [ask(host, "v1/chat/completions", request) for request in requests]
    return [reply["choices"][0]["message"]["content"] for reply in replies]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="GGUF")
    parser.add_argument("--banking77", type=Path, required=True, metavar="DIR")
    parser.add_argument("--work", type=Path, required=True, help="a run in it is used again")
    parser.add_argument("--intents", type=int, default=8)
    args = parser.parse_args()
    work = args.work
    work.mkdir(parents=True, exist_ok=True)
    out, train, test = work / "out", work / "train.jsonl", work / "test.jsonl"
    write_rows(args.banking77 / "banking77-train.csv", train, args.intents, 40)
    rows = write_rows(args.banking77 / "banking77-test.csv", test, args.intents, 6)
    if not (out / "adapter_config.json").exists():
        job = ("--lora", 8, "--epochs", 1, "--system", SYSTEM)
        command("finetune", "--model", args.model, "--data", train, "--out", out, *job)
    predicted = work / "predicted.jsonl"
    predicted.unlink(missing_ok=True)
    command("predict", "--model", out, "--data", test, "--out", predicted)
    ours = [json.loads(line)["prediction"] for line in predicted.read_text().splitlines()]

    def report(file, runtime, answers, rounding=""):
        right = sum(a == row["completion"] for a, row in zip(answers, rows, strict=True))
        same = sum(a == b for a, b in zip(answers, ours, strict=True))
        print(f"| {file} | {runtime} | {right} | {same} | {rounding} |", flush=True)

    print(f"| file | run by | right, of {len(rows)} | as wherry's | update kept, noise |")
    print("| --- " * 5 + "|")
    report("adapter", "wherry predict", ours)
    chats = [[{"role": "user", "content": row["prompt"]}] for row in rows]
    result = export(out, work / "adapter" / "adapter.gguf", adapter=True)
    report("adapter", "Ollama", in_ollama(result, chats))
    report("adapter", "llama.cpp", in_llama_cpp(result, chats))
    for quantize in ("q8_0", "q4_0"):
        result = export(out, work / "merged" / "model.gguf", quantize=quantize)
        rounding = f"{result.survival.kept:.0%}, {result.survival.noise:.2g}"
        report(f"merged, {quantize}", "Ollama", in_ollama(result, chats), rounding)


if __name__ == "__main__":
    main()
