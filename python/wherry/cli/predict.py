"""`wherry predict`"""

from __future__ import annotations

import argparse
import json
import os

from wherry._io.terminal import printable
from wherry.cli._scoring import Progress, add_scoring_arguments, scoring_options
from wherry.finetune import predict
from wherry.finetune.flags import argument
from wherry.finetune.options import whole
from wherry.finetune.scoring import MAX_TOKENS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        dest="file",
        required=True,
        type=os.path.expanduser,
        metavar="FILE",
        help="where the rows and their answers go: a .csv, .tsv, .jsonl or .json file",
    )
    parser.add_argument(
        "--max-tokens",
        type=argument(whole(1)),
        default=MAX_TOKENS,
        metavar="N",
        help=f"most tokens in an answer (default: {MAX_TOKENS})",
    )
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = scoring_options(args)
    rows = predict(**options, out=args.file, max_tokens=args.max_tokens, listener=Progress())
    said = printable(f"saved     {rows:,} row{'s' * (rows != 1)} in {args.file}")
    print(json.dumps({"rows": rows, "out": args.file}) if args.json else said)
    return 0
