"""Tokens a second of `wherry generate` and of Ollama, from the same GGUF files.

It starts an Ollama server of its own, on the loopback address and with an empty store. Both
continue one text greedily, on the same number of threads. Loading and the prompt are not timed.
"""

import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wherry
from wherry.generation import Answer, Answerer, open_answerer
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

PROMPT = "The history of the river and of its ferries, told at length. Chapter 1. In the year"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(host: str, path: str, request: object = None) -> Any:
    data = None if request is None else json.dumps(request).encode()
    with _DIRECT.open(f"http://{host}/api/{path}", data, timeout=300) as reply:
        return json.load(reply)


@contextlib.contextmanager
def ollama_server(home: str) -> Iterator[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    own = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    environment = {**os.environ, **own, "no_proxy": "127.0.0.1"}
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], env=environment, **quiet) as server:
        try:
            for _ in range(100):
                with contextlib.suppress(urllib.error.URLError):
                    ask(host, "version")
                    break
                time.sleep(0.2)
            yield environment
        finally:
            server.terminate()


def ollama_rate(host: str, tokens: int) -> float:
    options = {"temperature": 0, "num_predict": tokens, "num_thread": wherry.get_num_threads()}
    request = {"model": "model", "prompt": PROMPT, "raw": True, "stream": False}
    reply = ask(host, "generate", request | {"options": options | {"repeat_penalty": 1}})
    return float(1e9 * reply["eval_count"] / reply["eval_duration"])


def wherry_rate(answerer: Answerer, prompt: list[int], tokens: int) -> float:
    answer = Answer()
    times = [
        time.perf_counter() for _ in answerer.run([prompt], [answer], (), tokens) if answer.ids
    ]
    return (len(times) - 1) / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="GGUF")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3, help="taken in turn; the median counts")
    args = parser.parse_args()
    print("| file | wherry | Ollama | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as home, ollama_server(home) as environment:
        host, modelfile = environment["OLLAMA_HOST"], Path(home, "Modelfile")
        for file in args.files:
            modelfile.write_text(f'FROM "{file.resolve()}"\n')
            create = ["ollama", "create", "model", "-f", str(modelfile)]
            subprocess.run(create, env=environment, check=True, capture_output=True)
            source = Source(file)
            prompt = Tokenizer(source.folder).encode(PROMPT)
            answerer = open_answerer(source, len(prompt) + args.tokens, batch=1)
            rates = [
                (wherry_rate(answerer, prompt, args.tokens), ollama_rate(host, args.tokens))
                for _ in range(args.repeats)
            ]
            ask(host, "generate", {"model": "model", "keep_alive": 0})
            ours, theirs = map(statistics.median, zip(*rates, strict=True))
            print(f"| {file} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
