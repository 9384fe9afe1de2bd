"""The `wherry` command. Each subcommand is a module with `add_arguments` and `run`.

Those modules import the engine only inside `run`, so that `--help` is quick.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from wherry._io.terminal import printable

COMMANDS = {
    "finetune": "fine-tune a language model within a memory budget",
    "plan": "show what a fine-tuning job would need, and train nothing",
    "eval": "score a model on a file, beside its base model",
    "predict": "write a file's rows with the model's answers",
    "generate": "continue a text, or answer a message",
    "export": "write a model as GGUF, for llama.cpp and Ollama",
    "report": "turn a profiler trace into an HTML page",
}
_USER_ERRORS = (ValueError, OSError, MemoryError, RuntimeError, ImportError, FloatingPointError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="wherry", description="Train neural networks on CPUs, within a memory budget."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name in arguments[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _describe(error: BaseException) -> str:
    if not isinstance(error, _USER_ERRORS):
        return f"{error!r}\n  This is unexpected. WHERRY_TRACEBACK=1 shows where it happened."
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(printable(f"wherry: {message}"), file=sys.stderr)


def _last_words(*lines: str) -> None:
    """Either output may have lost its reader, and Python would complain of that as it exits."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, "".join(f"{line}\n" for line in lines))):
        try:
            print(printable(text), end="", file=stream, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(arguments: Sequence[str]) -> int:
    parser = _parser(arguments)
    args = parser.parse_args(arguments)
    if args.version:
        print("wherry", importlib.import_module("wherry").__version__)
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Examples and samples may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        status: int = args.run(args)
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. WHERRY_TRACEBACK=1 lets errors through."""
    try:
        return _run(sys.argv[1:] if argv is None else list(argv))
    except KeyboardInterrupt as interrupt:
        _last_words(f"wherry: {str(interrupt) or 'interrupted'}")
        return 128 + int(getattr(interrupt, "signal", signal.SIGINT))
    except BrokenPipeError as error:
        # The reader has gone, as with `| head`. That is worth a word only if it ended a run.
        notes = getattr(error, "__notes__", [])
        _last_words(*(["wherry: the output was closed", *notes] if notes else []))
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("WHERRY_TRACEBACK"):
            raise
        _last_words(f"wherry: error: {_describe(error)}", *getattr(error, "__notes__", []))
        return 1
