"""Checked readers of the objects in a trace. They raise what `MALFORMED` lists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from wherry import _C
from wherry.profiler.rows import OTHER_ROLES, TENSOR_ROLES, Growth, Row
from wherry.profiler.trace_file import Trace, TraceError, read_section

T = TypeVar("T")
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{value!r:.40} is not a count")
    return value


def text(value: Any) -> str:
    if type(value) is not str:
        raise ValueError(f"{value!r:.40} is not a string")
    return value


def nanoseconds(microseconds: Any) -> int:
    return count(round(microseconds * 1000.0))


def identity(args: Any, roles: tuple[str, ...] = TENSOR_ROLES) -> dict[str, Any]:
    if args["Role"] not in roles:
        raise ValueError(f"{args['Role']!r:.40} is not a role")
    keys = {
        "role": "Role",
        "op": "Op",
        "module": "Module",
        "source": "Source",
        "held_by" if args["Role"] == "activation" else "saved_for": "Saved for",
    }
    return {field: text(args.get(key, "")) for field, key in keys.items()}


def row(args: Any, roles: tuple[str, ...] = TENSOR_ROLES) -> Row:
    return Row(
        count(args["Bytes"]),
        shape=tuple(map(count, args.get("Dims", ()))),
        dtype=text(args.get("Type", "")),
        **identity(args, roles),
    )


def peak_row(args: Any) -> Row:
    return row(args, TENSOR_ROLES + OTHER_ROLES)


def growth(args: Any) -> Growth:
    # One tensor may have grown in the place of several.
    tensors = count(max(args["Tensors"], 0))
    return Growth(count(args["Bytes"]), tensors, max(count(args["Steps"]), 1), **identity(args))


@dataclass(frozen=True)
class Header:
    """The "wherry" section."""

    record_shapes: bool
    profile_memory: bool
    with_flops: bool
    duration_ns: int
    complete_until_ns: int
    dropped_events: int
    buffer_bytes: int
    budget_bytes: int
    arena_bytes: int
    peak_ns: int
    allocated_peak_bytes: int
    reserved_peak_bytes: int
    resident_peak_bytes: int


def malformed(trace: Trace, section: str, index: int, error: Exception) -> TraceError:
    why = f"{error} is missing" if isinstance(error, KeyError) else error
    return TraceError(f'{trace.name} is damaged: in item {index:,} of "{section}", {why}')


def read_all(trace: Trace, section: str, read: Callable[[Any], T]) -> list[T]:
    values = []
    for index, item in enumerate(read_section(trace, section)):
        try:
            values.append(read(item))
        except TraceError:
            raise
        except MALFORMED as error:
            raise malformed(trace, section, index, error) from None
    return values


def read_header(trace: Trace) -> Header:
    def header(args: Any) -> Header:
        if count(args["version"]) > _C.TRACE_VERSION:
            raise TraceError(
                f"{trace.name} has format version {args['version']}, which is newer than this "
                f"wherry reads ({_C.TRACE_VERSION}); upgrade wherry"
            )
        values: dict[str, Any] = {
            field.name: (bool if field.type == "bool" else count)(args[field.name])
            for field in fields(Header)
        }
        return Header(**values)

    headers = read_all(trace, "wherry", header)
    if len(headers) != 1:
        raise TraceError(f'{trace.name} is damaged: its "wherry" section is not one object')
    return headers[0]
