"""PyTorch's collectives. They write their results in place, and record no gradient."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import wherry
from wherry import Tensor, _ops, nn
from wherry._io.tensor_file import row_blocks
from wherry.distributed.process_group import member


class ReduceOp(enum.Enum):
    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3
    AVG = 4


class Work:
    """What `async_op=True` gives. The collective has already run, or been recorded."""

    def wait(self) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _how(op: ReduceOp, tensor: Tensor) -> int:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}")
    if op is ReduceOp.AVG and not tensor.dtype.is_floating_point:
        raise RuntimeError(f"ReduceOp.AVG needs a floating-point tensor, not {tensor.dtype}")
    return 0 if op is ReduceOp.AVG else op.value


def _require_holds(name: str, output: Tensor, count: int, source: Tensor) -> None:
    if output.numel() != count or output.dtype != source.dtype:
        raise ValueError(
            f"{name}: expected {count} elements of {source.dtype}, "
            f"but got {output.dtype} {list(output.shape)}"
        )


def _require_one_each(name: str, tensors: Sequence[Tensor], like: Tensor, ranks: int) -> None:
    if len(tensors) != ranks:
        raise ValueError(
            f"{name}: there are {ranks} ranks, but the list has {len(tensors)} tensors"
        )
    for tensor in tensors:
        _require_holds(name, tensor, like.numel(), like)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: object = None, async_op: bool = False
) -> Work | None:
    """Combines `tensor` over the ranks. Every rank gets the same bits."""
    ranks = member(group).size
    result = _ops.all_reduce_(tensor.detach(), _how(op, tensor))
    if op is ReduceOp.AVG:
        result.div_(ranks)
    return Work() if async_op else None


def broadcast(
    tensor: Tensor, src: int, group: object = None, async_op: bool = False
) -> Work | None:
    """Gives every rank the values that `tensor` has on rank `src`."""
    member(group)
    _ops.broadcast_from_(tensor.detach(), src)
    return Work() if async_op else None


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: object = None, async_op: bool = False
) -> Work | None:
    """Fills `tensor_list` with each rank's `tensor`. All must have one shape."""
    ranks = member(group).size
    _require_one_each("all_gather", tensor_list, tensor, ranks)
    for output, row in zip(tensor_list, _ops.all_gather(tensor, ranks)):
        output.detach().copy_(row.view(output.shape))
    return Work() if async_op else None


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: object = None, async_op: bool = False
) -> Work | None:
    """Fills `output_tensor` with the ranks' tensors, one after another."""
    ranks = member(group).size
    count = ranks * input_tensor.numel()
    _require_holds("all_gather_into_tensor", output_tensor, count, input_tensor)
    output_tensor.detach().copy_(_ops.all_gather(input_tensor, ranks).view(output_tensor.shape))
    return Work() if async_op else None


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: object = None,
    async_op: bool = False,
) -> Work | None:
    """Combines `input` over the ranks, and gives each rank an equal part of the result."""
    ranks = member(group).size
    _require_holds("reduce_scatter_tensor", input, ranks * output.numel(), output)
    part = _ops.reduce_scatter(input.detach().reshape(ranks, *output.shape), _how(op, input))
    output.detach().copy_(part / ranks if op is ReduceOp.AVG else part)
    return Work() if async_op else None


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: object = None,
    async_op: bool = False,
) -> Work | None:
    """Gives rank r the combination of every rank's `input_list[r]`."""
    _require_one_each("reduce_scatter", input_list, output, member(group).size)
    rows = wherry.stack([tensor.detach().reshape(output.shape) for tensor in input_list])
    return reduce_scatter_tensor(output, rows, op, group, async_op)


def barrier(group: object = None, async_op: bool = False) -> Work | None:
    """Waits for every rank."""
    return all_reduce(wherry.zeros(0), group=group, async_op=async_op)


def broadcast_module(module: nn.Module, src: int = 0) -> None:
    """Gives every rank the parameters and buffers of rank `src`, a few rows at a time."""
    for tensor in (*module.parameters(), *module.buffers()):
        for rows in row_blocks(tensor):
            broadcast(rows, src)
