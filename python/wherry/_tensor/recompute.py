"""What lets a checkpointed function run again without moving its modules' statistics again."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from wherry._tensor.tensor import Tensor

# A buffer is copied before we know whether it will change, so masks and tables must be spared.
_MAX_COPIED_BYTES = 64 << 10


class _Seen(NamedTuple):
    table: dict[str, Tensor]
    name: str
    tensor: Tensor
    version: int
    earlier: Tensor | None


class Buffers:
    """The buffers that the first run of a function changed."""

    def __init__(self) -> None:
        self._modules: set[int] = set()
        self._seen: list[_Seen] = []

    def watch(self, module: Any) -> None:
        if id(module) in self._modules:
            return
        for part in module.modules():
            if id(part) not in self._modules:
                self._modules.add(id(part))
                for name, x in part.named_buffers(recurse=False):
                    earlier = x.detach().clone() if x.nbytes <= _MAX_COPIED_BYTES else None
                    self._seen.append(_Seen(part._buffers, name, x, x._version, earlier))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        state.watching.append(self)
        try:
            yield
        finally:
            state.watching.pop()
            self._seen = [
                seen
                for seen in self._seen
                if seen.table.get(seen.name) is not seen.tensor
                or seen.tensor._version != seen.version
            ]

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        """The modules get copies to change: as the first run found them, where that was kept."""
        current = [seen.table.get(seen.name) for seen in self._seen]
        outer, state.repeating = state.repeating, True
        for seen in self._seen:
            source = seen.tensor if seen.earlier is None else seen.earlier
            seen.table[seen.name] = source.detach().clone()
        try:
            yield
        finally:
            state.repeating = outer
            for seen, tensor in zip(self._seen, current):
                seen.table[seen.name] = tensor  # type: ignore[assignment]


class _State(threading.local):
    repeating = False

    def __init__(self) -> None:
        self.watching: list[Buffers] = []


state = _State()
