"""The options that `wherry finetune` and `wherry plan` share."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Callable
from os.path import expanduser
from typing import Any

from wherry.cli._values import (
    fraction,
    non_negative_float,
    non_negative_int,
    positive_float,
    positive_int,
)
from wherry.finetune import Job
from wherry.finetune.data.options import add_data_arguments, data_options

Option = tuple[str, str, Callable[[str], Any], str]

# A shell leaves the ~ of --out=~/mine as it is, so paths are expanded here.
_FILES: list[Option] = [
    (
        "--model",
        "NAME_OR_FOLDER",
        expanduser,
        f"a hub name, a folder, or tiny (default: {Job.model})",
    ),
    ("--out", "DIR", expanduser, f"where the trained model goes (default: {Job.out})"),
]
_TRAINING: list[Option] = [
    ("--steps", "N", non_negative_int, "optimizer steps (default: 60 with no --data)"),
    ("--epochs", "N", positive_float, "passes over the data, in place of --steps (default: 3)"),
    ("--batch", "N", positive_int, f"examples computed at once (default: {Job.batch})"),
    ("--accumulate", "N", positive_int, "batches that make up one step (default: 1)"),
    ("--length", "N", positive_int, "most tokens in an example (default: 512; 128 with no --data)"),
    ("--lr", "X", non_negative_float, "peak learning rate (default: from the model's width)"),
    ("--warmup", "N", non_negative_int, "steps of warm-up (default: 5%% of them)"),
    ("--clip", "X", non_negative_float, "limit on the gradient's norm; 0 for none (default: 1)"),
    ("--weight-decay", "X", non_negative_float, "AdamW's decay of matrices (default: 0)"),
    ("--dropout", "X", fraction, "dropout rate (default: the model's own)"),
    ("--precision", "NAME", str, "fp32, or bf16 arithmetic on float32 weights (default: fp32)"),
    ("--optimizer", "NAME", str, "adamw, or adamw8bit for a quarter of the state (default: adamw)"),
    ("--seed", "N", non_negative_int, "seeds shuffling, dropout and adapters (default: 0)"),
    ("--lora", "RANK", positive_int, "train low-rank adapters, and freeze the rest"),
    ("--lora-alpha", "X", positive_float, "scales adapters by X / RANK (default: 2 x RANK)"),
]
_MACHINE: list[Option] = [
    ("--memory", "SIZE", str, "peak of the whole process, as in 2GiB (default: 80%% of free)"),
    ("--offload", "DIR", expanduser, "keep what does not fit in memory on disk, here"),
    ("--threads", "N", positive_int, "compute threads (default: the CPUs allowed)"),
]
_PROGRESS: list[Option] = [
    ("--save-every", "N", positive_int, "save a checkpoint every N steps, and after the last"),
    ("--eval-every", "N", positive_int, "also take the held-out loss every N steps"),
    ("--profile", "FILE", expanduser, "write a trace of three steps"),
]
_SWITCHES = {
    "--resume": "go on from the checkpoint in --out",
    "--restart": "discard the checkpoint of an unfinished run in --out",
    "--tensorboard": "also log to tensorboard/ in --out",
    "--json": "print one JSON object a line, and all else to standard error",
}


def _add_group(
    parser: argparse.ArgumentParser, title: str, options: list[Option]
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(title)
    for flag, metavar, kind, purpose in options:
        group.add_argument(flag, metavar=metavar, type=kind, help=purpose)
    return group


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    _add_group(parser, "model", _FILES)
    add_data_arguments(parser)
    _add_group(parser, "training", _TRAINING).add_argument(
        "--lora-targets",
        nargs="+",
        metavar="NAME",
        help="layers to adapt, as in q_proj v_proj (default: every linear layer but the head)",
    )
    _add_group(parser, "machine", _MACHINE)
    progress = _add_group(parser, "progress", _PROGRESS)
    for flag, purpose in _SWITCHES.items():
        progress.add_argument(flag, action="store_true", help=purpose)


def job_from(args: argparse.Namespace) -> Job:
    given = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Job)}
    given.update(data=data_options(args), sample=not args.json)
    if args.lora_targets:
        given["lora_targets"] = " ".join(args.lora_targets).replace(",", " ").split()
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return Job(**options)
