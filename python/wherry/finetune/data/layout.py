"""Which of a record's keys, or a table's columns, hold what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from wherry.finetune.options import DataError

Layout = Mapping[str, str]
"""The key of each part of an example, such as "prompt", spelled as the file spells it."""


class Columns(Protocol):
    """What a reader needs to know of a task, to find a table's header or a file's records."""

    def find(self, names: Sequence[str]) -> Layout | None: ...

    def refusal(self, place: str, names: Sequence[str]) -> DataError: ...

    def needed(self, names: Sequence[str]) -> list[str]: ...


def plain(name: str) -> str:
    """A key, column name or role with its case, spacing and invisible marks evened out."""
    return re.sub(r"[\s_-]+", "_", re.sub("[\ufeff\u200b]", "", name).strip().casefold())


class Names:
    """A record's keys, to be looked up however they are spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self.given = names
        self.spelling = {plain(name): name for name in reversed(names)}

    def first(self, *wanted: str | None) -> str | None:
        found = (n if n in self.given else self.spelling.get(plain(n)) for n in wanted if n)
        return next(filter(None, found), None)

    def named(self, flag: str | None, *usual: str) -> str | None:
        """The column that a flag names, or without the flag the first of the usual ones."""
        return self.first(flag) if flag else self.first(*usual)


def layout_of(required: Mapping[str, str | None], **optional: str | None) -> Layout | None:
    """The parts that were found, if all the required ones were."""
    if not all(required.values()):
        return None
    return {part: key for part, key in {**required, **optional}.items() if key}


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:30]) for name in names if name]
    return ", ".join(shown[:12] + ["..."] * (len(shown) > 12)) or "none"
