"""Every change of tensor memory, in arrays small enough to go into a page."""

from __future__ import annotations

from array import array
from collections import Counter
from dataclasses import replace
from typing import Any

from wherry.profiler import fields
from wherry.profiler.rows import Row


class Timeline:
    """Tensors that are alike in every way, as they are from step to step, share one of `kinds`."""

    def __init__(self) -> None:
        self.kinds: list[tuple[Row, int]] = []  # With the offset in the arena, or -1.
        self.times = array("d")  # In milliseconds.
        self.changes = array("i")  # A tensor of kinds[n - 1] begins at n, and ends at -n.
        self.reserved = array("f")
        self._allocations: Counter[int] = Counter()
        self._releases: Counter[int] = Counter()
        self._known: dict[tuple[object, ...], int] = {}
        self._live: dict[int, int] = {}

    def add(self, name: str, time: int, args: Any) -> None:
        address = args["Addr"]
        if name == "[role]":
            old = self._end(address, time, self.reserved[-1] if self.reserved else 0)
            key = (old, *_identity_key(args))
            if key not in self._known:
                row, offset = self.kinds[old - 1]
                self._learn(key, replace(row, **fields.identity(args)), offset)
            self._begin(address, self._known[key], time, self.reserved[-1])
            return
        reserved = fields.count(args["Total Reserved"])
        # An empty tensor's release has 0 bytes, so the sign cannot tell.
        if "Role" not in args:
            self._releases[self._end(address, time, reserved)] += 1
            return
        offset = args.get("Offset", -1)
        key = (args["Bytes"], offset, args["Type"], *_identity_key(args), *args["Dims"])
        if key not in self._known:
            self._learn(key, fields.row(args), offset if offset == -1 else fields.count(offset))
        self._begin(address, self._known[key], time, reserved)
        if name == "[memory]":
            self._allocations[self._known[key]] += 1

    def by_op(self) -> dict[str, tuple[int, ...]]:
        """For the tensors that each op made: allocations, their bytes, releases, their bytes."""
        totals: dict[str, tuple[int, ...]] = {}
        for kind in sorted(self._allocations.keys() | self._releases.keys()):
            row = self.kinds[kind - 1][0]
            made, freed = self._allocations[kind], self._releases[kind]
            more = (made, made * row.bytes, freed, freed * row.bytes)
            totals[row.op] = tuple(map(sum, zip(totals.get(row.op, (0, 0, 0, 0)), more)))
        return totals

    def _learn(self, key: tuple[object, ...], row: Row, offset: int) -> None:
        self.kinds.append((row, offset))
        self._known[key] = len(self.kinds)

    def _begin(self, address: int, kind: int, time: int, reserved: float) -> None:
        if address in self._live:
            raise ValueError(f"tensor {address!r:.40} is allocated twice")
        self._live[address] = kind
        self._append(kind, time, reserved)

    def _end(self, address: int, time: int, reserved: float) -> int:
        if address not in self._live:
            raise ValueError(f"tensor {address!r:.40} changes before it is allocated")
        kind = self._live.pop(address)
        self._append(-kind, time, reserved)
        return kind

    def _append(self, change: int, time: int, reserved: float) -> None:
        self.times.append(time / 1e6)
        self.changes.append(change)
        self.reserved.append(reserved)


def _identity_key(args: Any) -> tuple[object, ...]:
    get = args.get
    return (get("Role"), get("Op"), get("Module"), get("Source"), get("Saved for"))
