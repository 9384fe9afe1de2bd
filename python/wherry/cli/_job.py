"""The options that `wherry finetune` and `wherry plan` share."""

from __future__ import annotations

import argparse

from wherry.finetune import Job
from wherry.finetune.flags import add_options, given_options


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, Job)
    purpose = "print one JSON object a line, and all else to standard error"
    parser.add_argument("--json", action="store_true", help=purpose)


def job_from(args: argparse.Namespace) -> Job:
    given = given_options(args, Job)
    if "lora_targets" in given:
        given["lora_targets"] = " ".join(given["lora_targets"]).replace(",", " ").split()
    return Job(**given, sample=not args.json)
