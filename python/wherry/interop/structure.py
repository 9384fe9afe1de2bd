"""The nesting of arguments and results, as plain data that is apart from their tensors."""

from __future__ import annotations

import dataclasses
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any

MAX_DEPTH = 8

# A kind, and what it holds: ("tensor", None), ("constant", 3), ("list", [...]), ("dict", {...}).
Outline = tuple[str, Any]


class Record(dict[str, Any]):
    """A structured result. Like transformers' outputs, it is read by attribute, key or position."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__((name, value) for name, value in fields.items() if value is not None)
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the result has no field {name!r}; it has {list(self)}")

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


def flatten(
    value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], depth: int = 0
) -> Outline:
    """The outline of `value`. Its leaves are appended to `leaves`."""
    if depth > MAX_DEPTH:
        raise ValueError(f"from_torch: a value is nested more than {MAX_DEPTH} levels deep")

    def inner(item: Any) -> Outline:
        return flatten(item, is_leaf, leaves, depth + 1)

    if is_leaf(value):
        leaves.append(value)
        return "tensor", None
    if value is None or isinstance(value, bool | int | float | str):
        return "constant", (type(value).__name__, value)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return "record", [(field.name, inner(getattr(value, field.name))) for field in fields]
    if isinstance(value, Mapping):
        return "dict", [(key, inner(item)) for key, item in value.items()]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "namedtuple", list(zip(value._fields, map(inner, value)))
    if isinstance(value, tuple) and hasattr(value, "__match_args__"):
        return "namedtuple", list(zip(value.__match_args__, map(inner, value)))
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", list(enumerate(map(inner, value)))
    hint = " Leave use_cache unset or False." if "Cache" in type(value).__name__ else ""
    raise TypeError(
        f"from_torch: a {type(value).__name__} can be neither an argument nor a result. These can: "
        f"tensors, numbers, strings and None, in lists, tuples, dicts and dataclasses.{hint}"
    )


def unflatten(outline: Outline, leaves: Iterator[Any]) -> Any:
    kind, content = outline
    if kind == "tensor":
        return next(leaves)
    if kind == "constant":
        return content[1]
    items = {key: unflatten(item, leaves) for key, item in content}
    if kind == "namedtuple":
        return namedtuple("Result", items)(**items)
    if kind in ("list", "tuple"):
        return list(items.values()) if kind == "list" else tuple(items.values())
    return Record(items) if kind == "record" else items
