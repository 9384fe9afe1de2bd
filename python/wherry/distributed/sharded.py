"""An optimizer of which each rank holds, and updates, one shard."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import wherry
from wherry import _C, Tensor, _ops, optim
from wherry.distributed.process_group import member
from wherry.distributed.reducer import Reducer, Segment, segments_of
from wherry.nn.utils.clip_grad import clip_grads_with_norm_, get_total_norm
from wherry.optim.optimizer import Group, Optimizer, State

_ELEMENTWISE = (optim.SGD, optim.Adam, optim.RMSprop, optim.Adagrad)
_BLOCK = 256  # The elements that share an entry of a quantized moment's scales.


def state_runs(param: Tensor, name: str) -> list[tuple[slice, slice]]:
    """For each segment, its shard's place in an entry of the whole state, and in this rank's."""
    unit = _BLOCK if name.endswith("_scales") else 1
    runs, held = [], 0
    for segment in segments_of(param):
        start, stop = (-(-at // unit) for at in (segment.own.start, segment.own.stop))
        runs.append((slice(start, stop), slice(held, held + stop - start)))
        held += stop - start
    return runs


class _ShardReducer(Reducer):
    def __init__(self, params: Sequence[Tensor], average: bool, allow_unused: bool) -> None:
        super().__init__(params, scatter=True, average=average, allow_unused=allow_unused)
        # A shard's sum is the .grad of a stand-in, so an abandoned recording restores it.
        self.shards = {
            segment: _C.zeros((segment.shard_size,), param.dtype)
            for param in params
            for segment in self.segments[param]
        }
        self._fresh: dict[Segment, bool] = {}

    def _deliver(self, segment: Segment, total: Tensor) -> None:
        shard = self.shards[segment]
        self._fresh[segment] = shard.grad is None
        shard.grad = total if shard.grad is None else shard.grad.add_(total)

    def _discard(self, param: Tensor) -> None:
        for segment in self.segments[param]:
            if self._fresh[segment]:
                self.shards[segment].grad = None


class ShardedOptimizer(Optimizer):
    """Trains in data parallel, with `optimizer`'s rule and 1/n of its state on each of n ranks.

    Backward gives each rank a shard of every gradient's mean over the ranks, or of their sum if
    `average` is false, and leaves `.grad` None. `step` updates the shards and gathers them. The
    model needs no wrapper, but must start the same on every rank: see `broadcast_module`.
    """

    def __init__(
        self, optimizer: Optimizer, *, average: bool = True, find_unused_parameters: bool = False
    ) -> None:
        if not isinstance(optimizer, _ELEMENTWISE) or type(optimizer).step is not Optimizer.step:
            raise TypeError(
                f"{type(optimizer).__name__} cannot be sharded: its update must treat each element "
                "by itself, as those of SGD, Adam, AdamW, AdamW8bit, RMSprop and Adagrad do"
            )
        if optimizer.state:
            raise ValueError("shard the optimizer before its first step")
        self.optimizer = optimizer
        super().__init__(optimizer.param_groups, optimizer.defaults)
        params = [param for group in self.param_groups for param in group["params"]]
        self._reducer = _ShardReducer(params, average, find_unused_parameters)

    def _check_group(self, group: Group) -> None:
        self.optimizer._check_group(group)

    def add_param_group(self, param_group: Group) -> None:
        if hasattr(self, "_reducer"):
            raise NotImplementedError("add every parameter group before sharding the optimizer")
        super().add_param_group(param_group)

    def _new_state(self, param: Tensor, group: Group) -> State:
        state = self.optimizer._new_state(param, group)
        for name, whole in state.items():
            if name != "step":
                held = state_runs(param, name)[-1][1].stop
                state[name] = _C.zeros_beside(param, (held,), whole.dtype)
        return state

    def _gradients(self) -> Iterator[tuple[Group, Tensor, list[Tensor]]]:
        """Each group and parameter that has a gradient, and this rank's padded shards of it."""
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    raise RuntimeError(
                        f"the gradient of a parameter of shape {list(param.shape)} was not summed "
                        "over the ranks: the last backward ran under no_sync(), or the parameter "
                        "was frozen when the optimizer was sharded"
                    )
                grads = (self._reducer.shards[s].grad for s in self._reducer.segments[param])
                if present := [grad for grad in grads if grad is not None]:
                    yield group, param, present

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward adds to `.grad` and sends nothing: less traffic, for whole gradients' memory."""
        before, self._reducer.enabled = self._reducer.enabled, False
        try:
            yield
        finally:
            self._reducer.enabled = before

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> Tensor:
        """Clips by the norm of the whole gradient, over all ranks, and returns that norm."""
        if not norm_type > 0:
            raise ValueError(f"norm_type must be positive, not {norm_type}")
        grads = [grad for _, _, shards in self._gradients() for grad in shards]
        with wherry.no_grad():
            norms = _ops.all_gather(get_total_norm(grads, norm_type), member().size)
            total = _ops.vector_norm(norms, (0,), float(norm_type))
        clip_grads_with_norm_(self._reducer.shards.values(), max_norm, total)
        return total

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with wherry.enable_grad():
                loss = closure()
        with wherry.no_grad():
            # The order of backward is the one in which the gradients arrive.
            for group, param, grads in reversed(list(self._gradients())):
                self._update_shards(param, grads, group)
        return loss

    def _update_shards(self, param: Tensor, grads: list[Tensor], group: Group) -> None:
        state = self.state.get(param) or self._start_state(param, group)
        runs = {name: state_runs(param, name) for name in state if name != "step"}
        flat, segments = param.detach().contiguous().view(-1), self._reducer.segments[param]
        for number, (segment, grad) in enumerate(zip(segments, grads, strict=True)):
            part = {name: state[name][run[number][1]] for name, run in runs.items()}
            if "step" in state:  # Each update counts a step, and only the last may keep it.
                part["step"] = state["step"] if segment is segments[-1] else state["step"].clone()
            own = flat[segment.own]
            self.optimizer._update(own, grad[: own.numel()], part, group)
            if _C.is_recording():
                _C.consume_grad(self._reducer.shards[segment])
        # Gathers follow all of backward's sums. An update after one would have to wait as long,
        # and a plan could not free its gradient meanwhile.
        for segment in segments:
            _ops.gather_shards_(flat[segment.begin : segment.end])
        if not param.is_contiguous():
            param.copy_(flat.view(param.shape))

    def zero_grad(self, set_to_none: bool = True) -> None:
        for segment, shard in self._reducer.shards.items():
            segment.param.grad = None
            if set_to_none:
                shard.grad = None
            else:
                _C.zero_grad(shard)
