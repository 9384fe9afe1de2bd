"""`wherry report`"""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="from --profile, or from Profiler.export")
    parser.add_argument(
        "-o", "--out", metavar="PAGE", help="the page to write (default: beside TRACE, as .html)"
    )
    parser.add_argument("--summary", action="store_true", help="also print the tables")
    parser.add_argument(
        "--max-size", metavar="SIZE", default="4GiB", help="the most JSON to read (default: 4GiB)"
    )


def run(args: argparse.Namespace) -> int:
    from wherry.memory import parse_size
    from wherry.profiler import load_profiler_result

    result = load_profiler_result(args.trace, parse_size(args.max_size))
    page = Path(args.out or re.sub(r"(?i)(\.json)?(\.gz)?$", "", args.trace) + ".html")
    if page.exists() and page.samefile(args.trace):
        raise ValueError(f"{page} is the trace itself; give the page another name")
    result.report(page)
    if args.summary:
        encoding = sys.stdout.encoding or "utf-8"
        print(result.summary().encode(encoding, "backslashreplace").decode(encoding), end="\n\n")
    elif result.warning():
        print(f"wherry: {result.warning()}", file=sys.stderr)
    print(f"wrote {page}")
    return 0
