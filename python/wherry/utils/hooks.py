"""The handle that registering a hook returns."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from typing import Any, TypeVar

_Hook = TypeVar("_Hook")
_ids = itertools.count()


class RemovableHandle:
    """Removes one hook, on `remove()` or on leaving a `with` block."""

    def __init__(self, hooks: dict[int, Any]) -> None:
        self._hooks = hooks
        self.id = next(_ids)
        # A table that was unpickled holds ids from another process.
        while self.id in hooks:
            self.id = next(_ids)

    def remove(self) -> None:
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(hooks: OrderedDict[int, _Hook], hook: _Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle
