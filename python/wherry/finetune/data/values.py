"""The values in a record: as JSON gives them, as a table's cell spells them, and as text."""

import ast
import json
import math
import re
from typing import Any

from wherry.finetune.options import DataError

MAX_DEPTH = 32

# Python takes a hundred times a literal's size to parse it.
_MAX_LITERAL_CHARS = 1 << 18


class Number(float):
    """A JSON number that remembers its spelling, so that an answer of 1.50 stays "1.50"."""

    def __init__(self, text: str) -> None:
        self.text = text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, item in pairs:
        if value.setdefault(key, item) != item and item == item:  # NaN differs from itself.
            raise ValueError(f"the key {key!r} appears twice, with different values")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number)


def _check(value: object, depth: int = 1) -> None:
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)
    elif not isinstance(value, int | float | None):
        raise TypeError


def parse(text: str, start: int, place: str) -> tuple[Any, int]:
    """The value at `start`, and where it ends. Bad syntax raises `json.JSONDecodeError`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        _check(value)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise DataError(f"{place}: JSON nested deeper than {MAX_DEPTH} levels") from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise DataError(f"{place}: {half} is half of a character; was an emoji cut?") from None
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    return value, end


def _literal(cell: str) -> Any:
    """pandas writes a list as Python prints it, or as NumPy does, with a line break for a comma."""
    try:
        if len(cell) <= _MAX_LITERAL_CHARS:
            value = ast.literal_eval(re.sub(r"(?<=[}'\"])\n(?= [{'\"])", ",", cell))
            _check(value)
            return value
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return None


def unspelled(value: Any, key: str, place: str, kind: str = "list") -> Any:
    """A list or an object, which a table's cell holds as text."""
    if not isinstance(value, str) or not (cell := value.strip()):
        return value
    try:
        value, end = parse(cell, 0, place)
    except json.JSONDecodeError as error:
        if (value := _literal(cell)) is None:
            raise DataError(f"{place}: {key!r} should be a JSON {kind} ({error.msg})") from None
        return value
    if end < len(cell):
        raise DataError(f"{place}: {key!r} has more text after its JSON {kind}")
    return value


def as_list(value: Any, key: str, place: str) -> list[Any]:
    value = unspelled(value, key, place)
    if isinstance(value, list):
        return value
    if isinstance(value, dict) or as_text(value, key, place).strip():
        raise DataError(f"{place}: {key!r} should be a list")
    return []


def as_text(value: object, key: str, place: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Number):
        return value.text
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    kind = "an object" if isinstance(value, dict) else f"a {type(value).__name__}"
    raise DataError(f"{place}: {key!r} should be text, and is {kind}")


def as_json(value: object) -> str:
    """As chat templates write it."""
    return json.dumps(value, ensure_ascii=False, default=str)
