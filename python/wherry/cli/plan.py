"""`wherry plan`"""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys

from wherry import _launch
from wherry._io.terminal import printable
from wherry.cli._job import add_job_arguments, job_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)


def run(args: argparse.Namespace) -> int:
    forecast = job_from(args).plan()
    if not _launch.leads():
        return 0
    print(printable(forecast.text), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps({k: v for k, v in dataclasses.asdict(forecast).items() if k != "text"}))
    return 0
