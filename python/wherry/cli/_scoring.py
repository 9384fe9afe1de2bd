"""The options that `wherry eval` and `wherry predict` share."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from wherry._io.terminal import printable
from wherry.finetune import Job, Listener
from wherry.finetune.flags import add_options, given_options
from wherry.finetune.scoring import OPTIONS

# Where the help of `wherry finetune` would mislead.
_HELP = {
    "model": "a run's folder, or any other model",
    "data": "the files to read, or folders of them",
    "task": "what the model is asked to do (default: what it was trained for)",
    "system": "a system prompt (default: the model's own)",
    "batch": "examples computed at once (default: the task's, or fewer to fit the memory)",
    "length": "most tokens in an example (default: the task's)",
    "precision": "the products' arithmetic (default: fp32; for eval, that of the model's run)",
}


class Progress(Listener):
    def status(self, text: str) -> None:
        print(printable(text), file=sys.stderr)


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, Job, only=OPTIONS)
    for action in parser._actions:
        action.help = _HELP.get(action.dest, action.help)
        action.required |= action.dest in ("model", "data")
    for group in parser._action_groups:
        group.title = "computing" if group.title == "training" else group.title
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def scoring_options(args: argparse.Namespace) -> dict[str, Any]:
    return given_options(args, Job)
