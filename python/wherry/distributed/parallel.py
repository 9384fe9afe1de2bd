"""Data-parallel training, in which every rank holds all of the optimizer's state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wherry import _C, Tensor
from wherry.autograd import is_grad_enabled
from wherry.distributed.collectives import broadcast, broadcast_module
from wherry.distributed.process_group import gather_values, member
from wherry.distributed.reducer import Reducer, Segment
from wherry.nn.modules.data_parallel import DataParallel as DataParallel
from wherry.nn.modules.module import Module


class _GradReducer(Reducer):
    def _deliver(self, segment: Segment, total: Tensor) -> None:
        param = segment.param
        if total.numel() == param.numel():
            param.grad = total.view(param.shape)
            return
        grad = _C.zeros(param.shape, param.dtype) if param.grad is None else param.grad
        grad.view(-1)[segment.begin : segment.end].copy_(total)
        param.grad = grad

    def _discard(self, param: Tensor) -> None:
        param.grad = None


class DistributedDataParallel(Module):
    """Starts `module` as it is on rank 0. Backward leaves the mean over the ranks in `.grad`.

    `gradient_as_bucket_view` and `static_graph` choose among equal results, so any value does.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[object] | None = None,
        *,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: object = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        member(process_group)
        if device_ids:
            raise ValueError(f"device_ids must be None for a module on the CPU, not {device_ids}")
        params = list(module.parameters())
        if not any(param.requires_grad for param in params):
            raise RuntimeError("the module has no parameter that requires a gradient")
        _require_same_parameters(module)
        self.module = module
        self.broadcast_buffers = broadcast_buffers
        self._syncs = True
        if init_sync:
            broadcast_module(module)
        self._reducer = _GradReducer(
            params, scatter=False, average=True, allow_unused=find_unused_parameters or static_graph
        )

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in this block stay local until the next one outside."""
        before, self._syncs = self._syncs, False
        try:
            yield
        finally:
            self._syncs = before

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # Without gradients nothing is sent, so one rank may evaluate by itself.
        if is_grad_enabled():
            self._reducer.enabled = self._syncs
            if self._syncs and self.broadcast_buffers:
                for buffer in self.module.buffers():
                    # Untracked, since an earlier forward pass may have saved the buffer.
                    broadcast(buffer.data, 0)
        return self.module(*args, **kwargs)


def _require_same_parameters(module: Module) -> None:
    own = [
        f"{name}, {'' if p.requires_grad else 'frozen '}{p.dtype} {list(p.shape)}"
        for name, p in module.named_parameters()
    ]
    lists = gather_values(own)
    for rank, theirs in enumerate(lists):
        for first, other in zip([*lists[0], "nothing"], [*theirs, "nothing"]):
            if first != other:
                raise RuntimeError(
                    f"the ranks' modules differ: where rank 0 has {first}, rank {rank} has {other}"
                )
