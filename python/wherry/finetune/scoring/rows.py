"""Rows on their way to a file: kept on disk, and then written as a table or as JSON lines."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wherry._io.files import replacing
from wherry.finetune.data.readers.base import Coded
from wherry.finetune.options import PathArgument

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (*_DELIMITERS, ".jsonl", ".ndjson", ".json")
# A spreadsheet runs a cell that starts so, unless it is a number.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Coded):
        return value.name
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Spool:
    """JSON values in a file that has no name."""

    def __init__(self, folder: PathArgument | None) -> None:
        self._file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=folder)  # noqa: SIM115
        self.count = 0
        self.is_ascii = True

    def add(self, value: Any) -> None:
        line = json.dumps(_plain(value), ensure_ascii=False, default=str)
        self._file.write(line + "\n")
        self.count, self.is_ascii = self.count + 1, self.is_ascii and line.isascii()

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return map(json.loads, self._file)

    def close(self) -> None:
        self._file.close()


def check_path(path: Path) -> None:
    """Before the work, so that none of it is lost."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"--out must end in {' or '.join(_SUFFIXES)}, and is {path}")
    if path.is_dir():
        raise IsADirectoryError(f"--out must be a file, and {path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is read-only")


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def write(path: Path, rows: Spool) -> None:
    suffix = path.suffix.lower()
    # Excel takes a table for UTF-8 only if it has the mark.
    encoding = "utf-8-sig" if suffix in _DELIMITERS and not rows.is_ascii else "utf-8"
    with replacing(path, through_links=True) as binary:
        file = io.TextIOWrapper(binary, encoding, newline="")
        if suffix in _DELIMITERS:
            names = list({name: None for row in rows for name in row})
            table = csv.writer(file, delimiter=_DELIMITERS[suffix])
            table.writerow(map(_cell, names))
            table.writerows([_cell(row.get(name)) for name in names] for row in rows)
        elif suffix == ".json":
            for number, row in enumerate(rows):
                file.write((",\n" if number else "[\n") + json.dumps(row, ensure_ascii=False))
            file.write("\n]\n")
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        file.detach()
