"""Tokens a second of `wherry generate` and of Ollama, from the same GGUF files.

Both continue one text greedily, on the same number of threads. Loading and the prompt are not
timed. The target is a ratio of 1 or more.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import wherry
from harness.servers import ask, ollama_server
from wherry.generation import Answer, open_answerer
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

PROMPT = "The history of the river and of its ferries, told at length. Chapter 1. In the year"


def ollama_rate(host, tokens):
    options = {"temperature": 0, "num_predict": tokens, "num_thread": wherry.get_num_threads()}
    request = {"model": "model", "prompt": PROMPT, "raw": True, "stream": False}
    reply = ask(host, "api/generate", request | {"options": options | {"repeat_penalty": 1}})
    return 1e9 * reply["eval_count"] / reply["eval_duration"]


def wherry_rate(answerer, prompt, tokens):
    answer = Answer()
    times = [
        time.perf_counter() for _ in answerer.run([prompt], [answer], (), tokens) if answer.ids
    ]
    return (len(times) - 1) / (times[-1] - times[0])


def rates(file, tokens, repeats):
    source = Source(file)
    prompt = Tokenizer(source.folder).encode(PROMPT)
    answerer = open_answerer(source, len(prompt) + tokens, batch=1)
    with tempfile.TemporaryDirectory() as folder:
        (modelfile := Path(folder, "Modelfile")).write_text(f'FROM "{file.resolve()}"\n')
        with ollama_server(modelfile) as host:
            pairs = [
                (wherry_rate(answerer, prompt, tokens), ollama_rate(host, tokens))
                for _ in range(repeats)
            ]
    return map(statistics.median, zip(*pairs, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="GGUF")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3, help="taken in turn; the median counts")
    args = parser.parse_args()
    print("| file | wherry | Ollama | ratio |\n| --- | --- | --- | --- |")
    for file in args.files:
        ours, theirs = rates(file, args.tokens, args.repeats)
        print(f"| {file} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
