"""Sums gradients over the ranks, a bucket at a time, while backward goes on."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import wherry
from wherry import _C, Tensor, _ops
from wherry.autograd.engine import after_backward
from wherry.distributed.process_group import member

# What finishes each sum in flight, oldest first. All reducers share the process group's slots.
_in_flight: deque[Callable[[], None]] = deque()


@dataclass
class _Bucket:
    params: list[Tensor] = field(default_factory=list)
    #: The elements that each parameter's sum has on this rank.
    sizes: list[int] = field(default_factory=list)


class Reducer:
    """Takes each parameter's `.grad` as backward makes it, and gives its sum to `_deliver`.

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

    def _deliver(self, param: Tensor, total: Tensor) -> None:
        raise NotImplementedError

    def _discard(self, param: Tensor) -> None:
        """No rank had a gradient for `param`, so what was delivered is only zeros."""
        raise NotImplementedError

    def _capacity(self, param: Tensor) -> int:
        copies = self._ranks if self._scatter else 1
        return _C.group_slot_bytes() // (copies * param.element_size())

    def _make_buckets(self) -> Iterator[_Bucket]:
        bucket, filled = _Bucket(), 0
        for param in reversed(self._params):
            size = _C.shard_size(param.numel(), self._ranks) if self._scatter else param.numel()
            full = filled + size > self._capacity(param)
            if bucket.params and (full or param.dtype != bucket.params[0].dtype):
                yield bucket
                bucket, filled = _Bucket(), 0
            bucket.params.append(param)
            bucket.sizes.append(size)
            filled += size
        if bucket.params:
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
            id(other) in self._arrived for other in self._buckets[self._sent].params
        ):
            self._send(self._buckets[self._sent])
            self._sent += 1

    def _send(self, bucket: _Bucket) -> None:
        terms = []
        for param in bucket.params:
            grad = param.grad
            terms.append(_C.zeros(param.shape, param.dtype) if grad is None else grad.detach())
            param.grad = None
            self._taken.add(id(param))
        total, capacity = sum(bucket.sizes), self._capacity(bucket.params[0])
        # Made once here: a gradient larger than a slot goes out in several pieces.
        terms = [term.contiguous() for term in terms]
        pieces: list[Tensor] = []
        for begin in range(0, max(total, 1), capacity):
            if len(_in_flight) == _C.group_slots():
                _in_flight.popleft()()
            end = min(begin + capacity, total)
            ticket = _ops.start_sum(terms, self._scatter, begin, end)
            _in_flight.append(self._finisher(bucket, pieces, ticket, end - begin, end == total))

    def _finisher(
        self, bucket: _Bucket, pieces: list[Tensor], ticket: Tensor, count: int, last: bool
    ) -> Callable[[], None]:
        def finish() -> None:
            piece = _ops.finish_sum(ticket, count, bucket.params[0].dtype)
            pieces.append(piece if self._divisor == 1 else piece.div_(self._divisor))
            if not last:
                return
            whole = pieces[0] if len(pieces) == 1 else wherry.cat(pieces)
            pieces.clear()
            # Copies, so that each sum can be freed by itself.
            alone = len(bucket.params) == 1
            totals = [whole] if alone else [part.clone() for part in whole.split(bucket.sizes)]
            for param, total in zip(bucket.params, totals):
                self._deliver(param, total)

        return finish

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
