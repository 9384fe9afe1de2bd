"""`wherry generate`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wherry._io.terminal import printable
from wherry.cli._values import fraction, non_negative_float, non_negative_int, positive_float

if TYPE_CHECKING:
    from wherry.generation import Generation

# A chat starts with room for this many tokens besides an answer. The cache grows if it can.
_CHAT_TOKENS = 256
_CUT_SHORT = {
    "max_tokens": "stopped at --max-tokens",
    "context": "stopped at the end of the model's context",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "prompt",
        nargs="?",
        metavar="PROMPT",
        help="a message to a chat model, or a text to continue (default: chat, a message a line)",
    )
    add(
        "--model",
        required=True,
        metavar="MODEL",
        help="a hub name, a folder, a GGUF file or ollama:NAME",
    )
    add("--max-tokens", type=non_negative_int, default=256, metavar="N", help="default: 256")
    add("--stop", action="append", default=[], metavar="TEXT", help="also stop before this text")
    add("--memory", metavar="SIZE", help="the most that the process may hold, such as 2GiB")
    add("--offload", metavar="DIR", help="read the weights from disk if they do not fit")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--system", metavar="TEXT", help="the system prompt")
    form("--raw", action="store_true", help="continue the text, without the chat template")
    add = parser.add_argument_group("sampling", "The defaults are the model's own.").add_argument
    add("--temperature", type=non_negative_float, metavar="X", help="0 takes the likeliest token")
    add("--top-k", type=non_negative_int, metavar="N", help="keep the N likeliest tokens; 0: all")
    add("--top-p", type=fraction, metavar="X", help="keep the likeliest tokens, to this total")
    add("--repetition-penalty", type=positive_float, metavar="X", help="above 1, avoid repeats")
    add("--seed", type=int, metavar="N", help="the same seed gives the same text")


def _lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _write(text: str) -> None:
    # A model's output must not drive the terminal.
    print(printable(text) if sys.stdout.isatty() else text, end="", flush=True)


def _stream(generation: Generation) -> str:
    pieces = []
    for piece in generation:
        _write(piece)
        pieces.append(piece)
    _write("\n")
    if generation.finish in _CUT_SHORT:
        print(f"wherry: {_CUT_SHORT[generation.finish]}", file=sys.stderr)
    return "".join(pieces)


def run(args: argparse.Namespace) -> int:
    from wherry.generation import generate, open_answerer
    from wherry.generation.loop import prompt_ids
    from wherry.memory import parse_size
    from wherry.models.source import Source
    from wherry.tokenizer import Tokenizer

    memory = None if args.memory is None else parse_size(args.memory)
    source = Source(args.model)
    tokenizer = Tokenizer(source.folder)
    chatting = tokenizer.template is not None and not args.raw
    if args.system is not None and not chatting:
        raise ValueError(f"--system needs a chat model, and {args.model} has no chat template")
    names = ("max_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed", "stop")
    settings = {name: getattr(args, name) for name in names}

    messages = [] if args.system is None else [{"role": "system", "content": args.system}]
    first = args.prompt or ""
    opening = [*messages, {"role": "user", "content": first}] if chatting else first
    length = len(prompt_ids(source.config.context, tokenizer, opening)) + args.max_tokens
    length += _CHAT_TOKENS if args.prompt is None else 0
    model = open_answerer(source, length, memory=memory, offload=args.offload, batch=1)
    for prompt in _lines() if args.prompt is None else [args.prompt]:
        if chatting:
            messages.append({"role": "user", "content": prompt})
            answer = _stream(generate(model, tokenizer, messages, **settings))
            messages.append({"role": "assistant", "content": answer})
        else:
            generation = generate(model, tokenizer, prompt, raw=True, **settings)
            if sys.stdout.isatty():
                _write(prompt)
            _stream(generation)
    return 0
