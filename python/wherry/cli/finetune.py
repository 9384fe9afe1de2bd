"""`wherry finetune`"""

from __future__ import annotations

import argparse

from wherry import _launch
from wherry.cli._job import add_job_arguments, job_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)


def run(args: argparse.Namespace) -> int:
    job = job_from(args)
    from wherry.cli._console import JsonConsole, TextConsole

    console = JsonConsole() if args.json else TextConsole()
    result = job.run(console)
    if _launch.leads():
        console.result(result)
    return 0
