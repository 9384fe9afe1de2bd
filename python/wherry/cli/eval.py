"""`wherry eval`"""

from __future__ import annotations

import argparse
import json

from wherry.cli._scoring import Progress, add_scoring_arguments, scoring_options
from wherry.finetune import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> int:
    result = evaluate(**scoring_options(args), listener=Progress())
    print(json.dumps(result.as_dict()) if args.json else result)
    return 0
