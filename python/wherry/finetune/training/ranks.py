"""The processes of a job: one, or several under mpirun or srun. Rank 0 prints and writes."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherry import _C, Tensor, _launch, checkpoint, distributed, nn
from wherry.distributed.process_group import gather_values, member
from wherry.finetune.events import Interrupted
from wherry.optim import Optimizer

# Most errors strike every rank. Rank 0 has this long to report one before the others do.
HEAD_START_SECONDS = 2.0


@dataclass(frozen=True)
class Ranks:
    """This process's place in the job, and all that the ranks do together."""

    rank: int = 0
    size: int = 1
    on_this_host: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, which must be JSON."""
        return gather_values(value) if self.size > 1 else [value]

    def shard(self, optimizer: Optimizer) -> Optimizer:
        if self.size == 1:
            return optimizer
        # Each rank divides its loss by the whole step's weight, so gradients are summed.
        return distributed.ShardedOptimizer(optimizer, average=False)

    def allocate_gradients(self, optimizer: Optimizer) -> None:
        """Zeros to add to, on disk if the parameters are, so that every part runs the same plan."""
        holders = [(p, p) for group in optimizer.param_groups for p in group["params"]]
        if isinstance(optimizer, distributed.ShardedOptimizer):
            holders = [(own.param, shard) for own, shard in optimizer._reducer.shards.items()]
        for parameter, holder in holders:
            holder.grad = _C.zeros_beside(parameter, holder.shape, holder.dtype)

    def clip(self, optimizer: Optimizer, parameters: list[nn.Parameter], limit: float) -> Tensor:
        if isinstance(optimizer, distributed.ShardedOptimizer):
            return optimizer.clip_grad_norm_(limit)
        return nn.utils.clip_grad_norm_(parameters, limit)

    @property
    def checkpoints(self) -> Any:
        """The module whose `save` and `load` suit the optimizer that `shard` gave."""
        return distributed.checkpoint if self.size > 1 else checkpoint

    def require_same(self, facts: dict[str, Any]) -> None:
        everyone = self.gather([socket.gethostname(), facts])
        for rank, (host, theirs) in enumerate(everyone):
            for what, value in everyone[0][1].items():
                if theirs[what] != value:
                    raise ValueError(
                        f"the ranks differ in {what}: rank 0 has {value}, and rank {rank} on "
                        f"{host} has {theirs[what]}. Every host needs a copy of the same model and "
                        "data, and every rank the same options."
                    )

    def part_streams(self, seed: int) -> None:
        """Gives each rank dropout masks of its own."""
        offset = _C.default_generator.offset
        _C.default_generator.manual_seed(seed + self.rank).offset = offset

    def own_file(self, path: Path) -> Path:
        """trace.json for rank 0, and trace.rank1.json for rank 1."""
        stem, dot, suffixes = path.name.partition(".")
        return path if self.leads else path.with_name(f"{stem}.rank{self.rank}{dot}{suffixes}")


@contextmanager
def joined() -> Iterator[Ranks]:
    """Joins the other ranks, if there are any. After an error, exiting ends them too."""
    if not distributed.is_initialized():
        if _launch.size() == 1:
            yield Ranks()
            return
        distributed.init_process_group()
    own = member()
    try:
        yield Ranks(own.rank, own.size, own.local_size)
    except Interrupted as stop:
        if own.rank == 0:
            raise
        raise SystemExit(128 + stop.signal) from None
    except BaseException as error:
        own.failure = 1
        error.add_note(f"  (on rank {own.rank} of {own.size}, on {socket.gethostname()})")
        if own.rank != 0:
            time.sleep(HEAD_START_SECONDS)
        raise
