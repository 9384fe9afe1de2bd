"""Checkpoints of a sharded optimizer. Every rank calls these, and only rank 0 touches the folder.

The files are those that `wherry.checkpoint` writes for an optimizer that is not sharded, so a run
goes on with any number of ranks. State passes through a block at a time.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import wherry
from wherry import _C, Tensor, _ops, checkpoint, nn
from wherry._io import tree
from wherry._io.tensor_file import Outgoing, TensorFile, row_blocks, row_spans
from wherry.checkpoint import CheckpointError, Stateful, manifest
from wherry.distributed.collectives import broadcast
from wherry.distributed.process_group import gather_values, member
from wherry.distributed.sharded import ShardedOptimizer, state_runs
from wherry.optim._copies import Unread
from wherry.optim.optimizer import Group, State

_DONE = (-1, 0, 0)
_ERRORS = (CheckpointError, FileNotFoundError, OSError, ValueError, TypeError, FloatingPointError)


@dataclass(frozen=True)
class _Entry:
    """A tensor of the state, and the part of it that this rank holds."""

    param: Tensor
    name: str
    shape: tuple[int, ...]
    local: Tensor
    runs: list[tuple[slice, slice]]

    def spans(self) -> Iterator[tuple[int, int]]:
        row = math.prod(self.shape[1:])
        return ((first * row, end * row) for first, end in row_spans(self.shape))

    def overlaps(self, block: Tensor, begin: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Where this rank's part meets a block that starts at `begin`, as views of each."""
        for whole, held in self.runs:
            first, end = max(begin, whole.start), min(begin + block.numel(), whole.stop)
            if first < end:
                own = self.local.view(-1)[held][first - whole.start : end - whole.start]
                yield own, block[first - begin : end - begin]


def _entries_of(
    optimizer: ShardedOptimizer, param: Tensor, group: Group, shards: State
) -> Iterator[_Entry]:
    whole = optimizer.optimizer._new_state(param, group)
    for name, local in shards.items():
        runs = [(slice(0, 1), slice(0, 1))] if name == "step" else state_runs(param, name)
        yield _Entry(param, name, tuple(whole[name].shape), local, runs)


def _led(work: Callable[[], Any]) -> Any:
    """Runs `work` on rank 0, and gives every rank its result, or its kind of error."""
    if member().rank != 0:
        problem, result = gather_values(None)[0]
        if problem is not None:
            raise _ERRORS[problem](f"on rank 0: {result}")
        return result
    try:
        result = work()
    except _ERRORS as error:
        gather_values([[isinstance(error, kind) for kind in _ERRORS].index(True), str(error)])
        raise
    gather_values([None, result])
    return result


def _collect(entries: list[_Entry], request: tuple[int, int, int]) -> Tensor | None:
    """The block that rank 0 asks for: an entry's number, and a range of its elements."""
    number, begin, end = _ops.broadcast_from(wherry.tensor(request), 0).tolist()
    if number < 0:
        return None
    entry = entries[number]
    block = wherry.zeros(end - begin, dtype=entry.local.dtype)
    if member().rank == 0 or entry.name != "step":
        for own, place in entry.overlaps(block, begin):
            place.copy_(own)
    return _ops.all_reduce_(block, 0)


def save(
    folder: str | os.PathLike[str],
    model: nn.Module,
    optimizer: ShardedOptimizer,
    scheduler: Stateful | None = None,
    *,
    extra: Mapping[str, Any] | None = None,
    frozen: bool = True,
) -> None:
    """As `wherry.checkpoint.save`. The model, scheduler, random stream and `extra` are rank 0's."""
    whole = optimizer.optimizer
    entries = [
        entry
        for group in optimizer.param_groups
        for param in group["params"]
        for entry in _entries_of(optimizer, param, group, optimizer.state.get(param, {}))
    ]

    def outgoing(number: int, entry: _Entry) -> Outgoing:
        def blocks() -> Iterator[Tensor]:
            for span in entry.spans():
                if (block := _collect(entries, (number, *span))) is not None:
                    yield block

        return Outgoing(entry.shape, entry.local.dtype, blocks)

    def write() -> None:
        whole.param_groups = optimizer.param_groups
        for number, entry in enumerate(entries):
            whole.state[entry.param][entry.name] = outgoing(number, entry)
        try:
            checkpoint.save(folder, model, whole, scheduler, extra=extra, frozen=frozen)
        finally:
            whole.state.clear()
            _collect(entries, _DONE)

    while member().rank != 0 and _collect(entries, _DONE) is not None:
        pass
    _led(write)


def load(
    folder: str | os.PathLike[str],
    model: nn.Module,
    optimizer: ShardedOptimizer,
    scheduler: Stateful | None = None,
) -> dict[str, Any]:
    """As `wherry.checkpoint.load`. Each rank keeps its own seed, and takes the stream's place."""
    files: list[TensorFile] = []

    def read() -> dict[str, Any]:
        body = manifest.read(Path(folder))
        if body["optimizer"] is None:
            raise CheckpointError(f"the checkpoint in {folder} holds no optimizer")
        checkpoint.check_optimizer(optimizer.optimizer, tree.decode(body["optimizer"], str))
        checkpoint.load(folder, model, None, scheduler)
        files.append(stack.enter_context(TensorFile(Path(folder) / body["tensors"]["file"])))
        return {**body, "offset": _C.default_generator.offset}

    def small(name: str) -> Tensor:
        def describe() -> list[Any]:
            return [files[0].entries[name].shape, files[0].entries[name].dtype.name]

        shape, dtype = _led(describe)
        return _ops.broadcast_from(
            files[0].read(name) if files else _C.zeros(shape, getattr(_C, dtype)), 0
        )

    with ExitStack() as stack, wherry.no_grad():
        body = _led(read)
        for tensor in checkpoint.model_state(model, body["frozen"]).values():
            for rows in row_blocks(tensor):
                broadcast(rows, 0)
        _load_optimizer(optimizer, tree.decode(body["optimizer"], str), files[0] if files else None)
        if scheduler is not None:
            scheduler.load_state_dict(tree.decode(body["scheduler"], small))
        _C.default_generator.offset = body["offset"]
        extra: dict[str, Any] = tree.decode(body["extra"], small)
        return extra


def _load_optimizer(
    optimizer: ShardedOptimizer, saved: dict[str, Any], file: TensorFile | None
) -> None:
    def receive(entry: _Entry, stored: str, local: Tensor) -> None:
        entry, blocks = replace(entry, local=local), None if file is None else file.chunks(stored)
        for begin, end in entry.spans():
            block = _C.zeros((end - begin,), local.dtype) if blocks is None else next(blocks)
            for own, place in entry.overlaps(_ops.broadcast_from(block.view(-1), 0), begin):
                own.copy_(place)

    for group, settings in zip(optimizer.param_groups, saved["param_groups"], strict=True):
        for param, number in zip(group["params"], settings["params"], strict=True):
            if state := saved["state"].get(number):
                shards = optimizer._new_state(param, settings)
                for entry in _entries_of(optimizer, param, settings, shards):
                    read_into = functools.partial(receive, entry, state[entry.name])
                    state[entry.name] = Unread(entry.local.shape, entry.local.dtype, read_into)
    optimizer.load_state_dict(saved)
