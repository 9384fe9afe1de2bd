"""A JSON object that is a whole table: a wrapper like {"data": [...]}, or what pandas writes."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from wherry.finetune.options import DataError

from ..decoding import MAX_RECORD_CHARS, too_long
from ..layout import Columns
from ..notes import Notes
from ..values import MAX_DEPTH
from .base import File, Record


def _flat(item: Any) -> list[Any]:
    """SQuAD's own files group the questions by paragraph, and the paragraphs by article."""
    try:
        return [{"context": p["context"], **one} for p in item["paragraphs"] for one in p["qas"]]
    except (KeyError, TypeError):
        return [item]


def _by_column(value: dict[str, Any]) -> dict[str, Any]:
    """pandas' default: each column maps the rows' names to their cells."""
    if not all(isinstance(cells, dict) for cells in value.values()):
        return {}
    first, *others = value.values()
    if first.keys() & {"role", "from", "content"}:
        return {}
    names = {name: None for cells in value.values() for name in cells}
    if any(cells.keys() != first.keys() for cells in others) and not any(map(str.isdigit, names)):
        return {}
    return {f"row {name}": {key: value[key].get(name) for key in value} for name in names}


def rows(value: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """The rows by name, or none if `value` is one record."""
    if columns.find(list(value)):
        return _by_column(value)
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(data, list):
        fits = all(isinstance(row, list) and len(row) == len(names) for row in data)
        value = {"data": [dict(zip(map(str, names), row)) for row in data]} if fits else value
    lists = [key for key, item in value.items() if isinstance(item, list) and item]
    if len(lists) == 1:
        items = (row for item in value[lists[0]] for row in _flat(item))
        value = {f"{lists[0]}[{number}]": item for number, item in enumerate(items)}
    first = next(iter(value.values()), None)
    return value if isinstance(first, dict) and columns.find(list(first)) else {}


def _pass(file: File, place: str, parser: Any, *prefix: str) -> Iterator[Any]:
    """One more reading of the file. Without `prefix`, it gives up on a text that is too long."""
    import ijson

    waiting = 0

    def blocks() -> Iterator[bytes]:
        nonlocal waiting
        for piece in dataclasses.replace(file, notes=Notes()).text():
            waiting += len(piece)
            if waiting > MAX_RECORD_CHARS and not prefix:
                raise too_long(place)
            yield piece.encode()

    for item in parser(ijson.from_iter(blocks()), *prefix, use_float=True):
        waiting = 0
        yield item


def streamed(file: File, place: str) -> Iterator[Record]:
    """The rows of a table of any length."""
    import ijson

    try:
        events = _pass(file, place, ijson.parse)
        kinds = {}
        for at, kind, key in events:
            if (at, kind) == ("", "map_key"):
                kinds[key] = next(events)[1]
            elif kind.startswith("start") and at.count(".") > 2 * MAX_DEPTH:
                raise DataError(f"{place}: JSON nested deeper than {MAX_DEPTH} levels")
        lists = [key for key, kind in kinds.items() if kind == "start_array"]
        if file.columns.find(list(kinds)) and {*kinds.values()} == {"start_map"}:
            needed = file.columns.needed(list(kinds))
            columns = (_pass(file, place, ijson.kvitems, key) for key in needed)
            for cells in itertools.zip_longest(*columns, fillvalue=(None, None)):
                if len({name for name, _ in cells}) > 1:
                    raise DataError(f"{place}: the columns do not have the same rows")
                row = dict.fromkeys(kinds) | {key: cell for key, (_, cell) in zip(needed, cells)}
                yield f"{place} (row {cells[0][0]})", row
        elif len(lists) == 1 and not file.columns.find(list(kinds)):
            items = _pass(file, place, ijson.items, f"{lists[0]}.item")
            for number, row in enumerate(row for item in items for row in _flat(item)):
                yield f"{place} ({lists[0]}[{number}])", row
        else:
            raise too_long(place)
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise DataError(f"{place}: not valid JSON: {str(error).splitlines()[0]}") from None
