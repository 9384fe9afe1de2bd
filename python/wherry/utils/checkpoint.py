"""Activation checkpointing: a function's saved tensors are dropped, and made again in backward."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from wherry import _C, amp
from wherry._tensor import Tensor, recompute
from wherry.autograd import enable_grad, is_grad_enabled
from wherry.autograd.graph import saved_tensors_hooks

_Result = TypeVar("_Result")
_Context = contextlib.AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """The function did not do the same thing when it ran again."""


class _Complete(Exception):
    """Ends the second run once it has made everything that backward needs."""


class _Slot:
    """Stands for one saved tensor. Autograd drops it, and so the tensor, once it has used it."""

    def __init__(self, region: _Region, tensor: Tensor) -> None:
        self.region = region
        self.metadata = (tensor.shape, tensor.dtype)
        self.tensor: Tensor | None = None
        self.version = 0

    def unpack(self) -> Tensor:
        if self.tensor is None:
            self.region.recompute()
        if self.tensor is None:
            raise CheckpointError("checkpoint: the function saved fewer tensors when it ran again")
        if self.tensor._version != self.version:
            raise RuntimeError(
                "checkpoint: a tensor needed for the gradient was modified by an in-place operation"
            )
        return self.tensor


@contextlib.contextmanager
def _random_stream(seed: int, offset: int) -> Iterator[None]:
    generator = _C.default_generator
    current = generator.initial_seed(), generator.offset
    generator.manual_seed(seed)
    generator.offset = offset
    try:
        yield
    finally:
        generator.manual_seed(current[0])
        generator.offset = current[1]


class _Region:
    """One call of a checkpointed function, with what it takes to repeat it."""

    def __init__(self, run: Callable[[], object], inputs: Iterable[object], early_stop: bool):
        self._run = run
        self._versions = [(x, x._version) for x in inputs if isinstance(x, Tensor)]
        self._early_stop = early_stop
        self._slots: list[weakref.ref[_Slot]] = []

    def pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(self, tensor)
        self._slots.append(weakref.ref(slot))
        return slot

    def recompute(self) -> None:
        if any(tensor._version != version for tensor, version in self._versions):
            raise RuntimeError("checkpoint: an input was modified by an in-place operation")
        waiting, recording = self._slots[::-1], _C.is_recording()

        def fill(tensor: Tensor) -> Tensor:
            if not waiting:
                raise CheckpointError("checkpoint: the function saved more tensors when run again")
            slot, tensor = waiting.pop()(), tensor.detach()
            if slot is not None:
                if slot.metadata != (tensor.shape, tensor.dtype):
                    raise CheckpointError(
                        f"checkpoint: the function saved {slot.metadata} at first, "
                        f"and {(tensor.shape, tensor.dtype)} when it ran again"
                    )
                slot.tensor, slot.version = tensor, tensor._version
            # An exception that left a to_static call would abandon all that the call made.
            if not waiting and self._early_stop and _C.is_recording() is recording:
                raise _Complete
            return tensor

        with contextlib.suppress(_Complete), enable_grad(), saved_tensors_hooks(fill, lambda x: x):
            self._run()


def checkpoint(
    function: Callable[..., _Result],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[_Context, _Context]] | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> _Result:
    """Returns `function(*args, **kwargs)`, and keeps only the arguments for backward.

    Both values of `use_reentrant` work as PyTorch's False does, which gives the same gradients
    and has none of the other's limits. Buffers, such as batch-norm statistics, change once.
    """
    if debug:
        raise NotImplementedError("checkpoint: debug=True is not supported")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: unknown determinism_check {determinism_check!r}")
    first, again = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    stream = _C.default_generator.initial_seed(), _C.default_generator.offset
    precision, buffers = amp.state.dtype, recompute.Buffers()

    def repeat() -> None:
        same_draws = _random_stream(*stream) if preserve_rng_state else contextlib.nullcontext()
        with same_draws, amp.restored(precision), buffers.repeating(), again:
            function(*args, **kwargs)

    if not is_grad_enabled():
        return function(*args, **kwargs)
    region = _Region(repeat, (*args, *kwargs.values()), early_stop)
    if hasattr(owner := getattr(function, "__self__", None), "named_buffers"):
        buffers.watch(owner)
    with saved_tensors_hooks(region.pack, _Slot.unpack), buffers.watching(), first:
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Calls `functions` in order, in `segments` runs of which all but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(
            f"checkpoint_sequential: cannot cut {len(layers)} into {segments} segments"
        )
    size = len(layers) // segments

    def run(start: int, stop: int, x: Any) -> Any:
        for layer in layers[start:stop]:
            x = layer(x)
        return x

    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, start, start + size, input, preserve_rng_state=preserve_rng_state)
    return run(last, len(layers), input)
