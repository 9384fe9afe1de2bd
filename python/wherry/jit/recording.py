"""Runs a function while the dispatcher writes its ops down."""

import dataclasses
import gc
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from wherry import _C


def tensors_in(result: object) -> Iterator[_C.TensorBase]:
    """The tensors in any nest of tuples, lists, mappings and dataclasses."""
    pending, seen = [result], set()
    while pending:
        item = pending.pop()
        if isinstance(item, _C.TensorBase):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, (tuple, list)):
                pending.extend(item)
            elif isinstance(item, Mapping):
                pending.extend(item.values())
            elif dataclasses.is_dataclass(item):
                pending.extend(getattr(item, f.name, None) for f in dataclasses.fields(item))


def record(
    recording: _C.Recording,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    returned_at: str,
) -> Any:
    """Calls `function`, and returns its result. Afterwards only reachable tensors are alive."""
    # A tensor in a dead cycle would escape, or not, as the collector happened to run. With the
    # collector off, all that the call makes stays young, and young objects are cheap to collect.
    collects = gc.isenabled()
    if collects:
        gc.disable()
    try:
        result = function(*args, **kwargs)
        gc.collect(0)
    finally:
        if collects:
            gc.enable()
    for tensor in tensors_in(result):
        recording.keep(tensor, returned_at)
    return result
