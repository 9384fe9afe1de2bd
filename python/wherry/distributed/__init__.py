"""Data-parallel training on MPI, with PyTorch's names. docs/distributed.md describes it."""

from wherry.distributed import checkpoint
from wherry.distributed.collectives import (
    ReduceOp,
    Work,
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    barrier,
    broadcast,
    broadcast_module,
    reduce_scatter,
    reduce_scatter_tensor,
)
from wherry.distributed.process_group import (
    bytes_sent,
    destroy_process_group,
    get_backend,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)
from wherry.distributed.sharded import ShardedOptimizer

__all__ = [
    "ReduceOp",
    "ShardedOptimizer",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_module",
    "bytes_sent",
    "checkpoint",
    "destroy_process_group",
    "get_backend",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "reduce_scatter",
    "reduce_scatter_tensor",
]
