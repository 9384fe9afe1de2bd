"""The flags of a command, from the fields of its options."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection
from typing import Any

from wherry.finetune.options import SWITCH, DataOptions, Kind, flag, flagged


def argument(kind: Kind) -> Callable[[str], Any]:
    """An argparse type. One for numbers says what it expects."""

    def parse(word: str) -> Any:
        try:
            if kind.accepts(value := kind.parse(word)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {kind.expected}, not {word!r}")

    return parse if kind.parse in (int, float) else kind.parse


def add_options(
    parser: argparse.ArgumentParser, options: type[DataOptions], only: Collection[str] = ()
) -> None:
    """Adds a flag for each field, or for those in `only`. One that is not given parses as None."""
    groups: dict[str, Any] = {}
    for entry in flagged(options):
        if only and entry.name not in only:
            continue
        title, kind = entry.metadata["group"], entry.metadata["kind"]
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        form: dict[str, Any] = {"metavar": kind.metavar, "type": argument(kind)}
        if kind is SWITCH:
            form = {"action": "store_true", "default": None}
        elif kind.listed:
            form |= {"nargs": "+", "action": "extend"}
        purpose = entry.metadata["help"].replace("%", "%%")
        groups[title].add_argument(flag(entry.name), help=purpose, **form)


def given_options(args: argparse.Namespace, options: type[DataOptions]) -> dict[str, Any]:
    values = {entry.name: getattr(args, entry.name, None) for entry in flagged(options)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if v is not None}
