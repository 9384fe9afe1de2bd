"""Sums gradients over the ranks, a bucket at a time, while backward goes on."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import wherry
from wherry import _C, Tensor, _ops
from wherry.autograd.engine import after_backward
from wherry.distributed.process_group import member

# What finishes each sum in flight, oldest first. All reducers share the process group's slots.
_in_flight: deque[Callable[[], None]] = deque()


@dataclass(frozen=True, eq=False)
class Segment:
    """A run of a flattened parameter that fits in a slot. Each is summed and sharded by itself."""

    param: Tensor
    begin: int
    end: int

    @property
    def shard_size(self) -> int:
        return _C.shard_size(self.end - self.begin, member().size)

    @property
    def own(self) -> slice:
        """This rank's shard, as elements of the parameter."""
        start = min(self.begin + member().rank * self.shard_size, self.end)
        return slice(start, min(start + self.shard_size, self.end))


def _capacity(param: Tensor) -> int:
    unit = _C.shard_size(1, 1) * member().size
    return max(1, _C.group_slot_bytes() // param.element_size() // unit) * unit


def segments_of(param: Tensor) -> list[Segment]:
    count, each = param.numel(), _capacity(param)
    return [Segment(param, at, min(at + each, count)) for at in range(0, max(count, 1), each)]


class Reducer:
    """Takes each parameter's `.grad` as backward makes it, and gives the sums to `_deliver`.

    With `scatter`, a rank gets only its own shard of each sum, padded with zeros to full size.
    Buckets go out in a fixed order, last parameters first, whatever order backward takes.
    """

    def __init__(
        self, params: Sequence[Tensor], *, scatter: bool, average: bool, allow_unused: bool
    ) -> None:
        self.enabled = True
        self._params = [param for param in params if param.requires_grad]
        self._scatter, self._allow_unused = scatter, allow_unused
        self._ranks = member().size
        self._divisor = self._ranks if average else 1
        self.segments = {param: segments_of(param) for param in params}
        self._buckets = list(self._make_buckets())
        self._arrived: set[int] = set()
        self._taken: set[int] = set()
        self._sent = 0
        self._running = False
        # A hook that held the reducer would keep it, and its parameters, alive for good.
        alive = weakref.ref(self)

        def hook(param: Tensor) -> None:
            if (reducer := alive()) is not None and reducer.enabled:
                reducer._arrive(param)

        for param in self._params:
            weakref.finalize(self, param.register_post_accumulate_grad_hook(hook).remove)

    def _deliver(self, segment: Segment, total: Tensor) -> None:
        raise NotImplementedError

    def _discard(self, param: Tensor) -> None:
        """No rank had a gradient for `param`, so what was delivered is only zeros."""
        raise NotImplementedError

    def _size(self, segment: Segment) -> int:
        """The elements of its sum on this rank."""
        return segment.shard_size if self._scatter else segment.end - segment.begin

    def _make_buckets(self) -> Iterator[list[Tensor]]:
        """A bucket is parameters that share a slot, or one that needs several."""
        bucket: list[Tensor] = []
        filled, copies = 0, self._ranks if self._scatter else 1
        for param in reversed(self._params):
            size = copies * sum(map(self._size, self.segments[param]))
            if bucket and (
                filled + max(size, 1) > _capacity(param) or param.dtype != bucket[0].dtype
            ):
                yield bucket
                bucket, filled = [], 0
            bucket.append(param)
            filled += size
        if bucket:
            yield bucket

    def _arrive(self, param: Tensor) -> None:
        if not self._running:
            self._running = True
            after_backward(self._end)
        if id(param) in self._taken:
            raise RuntimeError(
                f"a parameter of shape {list(param.shape)} got a second gradient in one backward, "
                "after its first was sent. Use checkpoint(use_reentrant=False) on shared layers."
            )
        self._arrived.add(id(param))
        while self._sent < len(self._buckets) and all(
            id(other) in self._arrived for other in self._buckets[self._sent]
        ):
            self._send(self._buckets[self._sent])
            self._sent += 1

    def _send(self, bucket: list[Tensor]) -> None:
        flat = {}
        for param in bucket:
            grad = _C.zeros(param.shape, param.dtype) if param.grad is None else param.grad
            flat[param] = grad.detach().contiguous().view(-1)
            param.grad = None
            self._taken.add(id(param))
        segments = [segment for param in bucket for segment in self.segments[param]]
        for group in [segments] if len(bucket) > 1 else [[segment] for segment in segments]:
            if len(_in_flight) == _C.group_slots():
                _in_flight.popleft()()
            ticket = _ops.start_sum([flat[s.param][s.begin : s.end] for s in group], self._scatter)
            _in_flight.append(partial(self._finish, group, ticket))

    def _finish(self, group: list[Segment], ticket: Tensor) -> None:
        sizes = [self._size(segment) for segment in group]
        sums = _ops.finish_sum(ticket, sum(sizes), group[0].param.dtype)
        if self._divisor != 1:
            sums.div_(self._divisor)
        # Copies, so that each sum can be freed by itself.
        totals = [sums] if len(group) == 1 else [part.clone() for part in sums.split(sizes)]
        for segment, total in zip(group, totals):
            self._deliver(segment, total)

    def _end(self, succeeded: bool) -> None:
        try:
            if succeeded:
                with wherry.no_grad():
                    self._complete()
        finally:
            self._running, self._sent = False, 0
            self._arrived.clear()
            self._taken.clear()
            _in_flight.clear()

    def _complete(self) -> None:
        used = [id(param) in self._arrived or param.grad is not None for param in self._params]
        if not all(used) and not self._allow_unused:
            unused = [list(param.shape) for param, has in zip(self._params, used) if not has]
            raise RuntimeError(
                f"{len(unused)} of {len(used)} parameters got no gradient on rank {member().rank}, "
                f"the first of shape {unused[0]}. Pass find_unused_parameters=True, or freeze them."
            )
        for bucket in self._buckets[self._sent :]:
            self._send(bucket)
        while _in_flight:
            _in_flight.popleft()()
        if self._allow_unused:
            anywhere = _ops.all_reduce(wherry.tensor(used), 0).tolist()
            for param, has in zip(self._params, anywhere):
                if not has:
                    self._discard(param)
