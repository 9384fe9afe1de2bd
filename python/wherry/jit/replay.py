"""Runs a recorded call again without its Python code."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from wherry import _C, memory
from wherry._tensor import Tensor
from wherry.jit.recording import tensors_in
from wherry.jit.static import StaticFunction

# What a kept recording holds for each op, with its plan.
REPLAY_BYTES_AN_OP = 2048


def _beside_the_arena() -> int:
    """What the process holds apart from the memory that is kept for plans to reuse."""
    return memory.resident() - memory.reserved() + memory.allocated()


class Replay:
    """Calls a static function once; `run` then repeats its ops.

    The ops read the same tensors, with the values that they hold by then, and write the same
    tensors. So what varies must be changed in place. No tensor may move to disk in between. Random
    ops take the default generator's next draws. `factors` multiply the ops' float arguments of
    those names, such as "lr".
    """

    def __init__(
        self, function: StaticFunction, *args: Any, factors: Mapping[str, float] | None = None
    ) -> None:
        self._budget = function._options.budget
        self._recording = function._options.start()
        try:
            self.args, self.result = args, function._record(self._recording, args, {})
            self.plan = self._recording.prepare()
            self.run(factors)
        except BaseException:
            self._recording.close()
            raise
        self._held = _beside_the_arena() if self._budget else 0

    def is_whole(self) -> bool:
        """False if the call read a value, left new tensors behind, or may use the disk."""
        return self._recording.is_repeatable()

    def fits(self) -> bool:
        """Whether the plan still keeps to its budget, now that the process may have grown."""
        growth = _beside_the_arena() - self._held
        return not self._budget or self.plan.peak_bytes + growth <= self._budget

    def run(self, factors: Mapping[str, float] | None = None) -> None:
        for name, factor in (factors or {}).items():
            self._recording.scale_arguments(name, factor)
        self._recording.run()


def _key(item: Any) -> Hashable:
    if isinstance(item, Tensor):
        return item.shape, item.dtype
    return tuple(map(_key, item)) if isinstance(item, tuple) else item


def _cloned(item: Any) -> Any:
    if isinstance(item, tuple):
        return getattr(item, "_make", tuple)(map(_cloned, item))
    return item.clone() if isinstance(item, Tensor) else item


def _copy(source: Any, target: Any) -> None:
    if isinstance(source, Tensor):
        target.copy_(source)
    elif isinstance(source, tuple):
        for pair in zip(source, target):
            _copy(*pair)


class Replays:
    """A static function that is recorded once for each shape of its arguments.

    Recording runs on one thread, so it limits a step on many cores. The arguments are tensors and
    constants, in any nest of tuples. Nothing else that the Python code reads may change between
    calls, but for the values of tensors. A result is good until the next call.
    """

    def __init__(self, function: StaticFunction) -> None:
        self._function = function
        self._kept: dict[Hashable, Replay] = {}
        #: The memory that further recordings may keep. Without any, each call is recorded.
        self.spare_bytes = 0
        #: See `Replay`.
        self.factors: dict[str, float] = {}

    def plan(self, *args: Any) -> _C.Plan:
        return self._function.plan(*args)

    def __call__(self, *args: Any) -> Any:
        key = _key(args)
        if (replay := self._kept.get(key)) is not None:
            if replay.fits():
                _copy(args, replay.args)
                replay.run(self.factors)
                return replay.result
            del replay
            self._kept.clear()
            self.spare_bytes = 0
        replay = Replay(self._function, *_cloned(args), factors=self.factors)
        if self.spare_bytes > 0 and replay.is_whole():
            inputs = sum(tensor.nbytes for tensor in tensors_in(args))
            self.spare_bytes -= REPLAY_BYTES_AN_OP * len(replay.plan.ops()) + inputs
            if self.spare_bytes >= 0:
                self._kept[key] = replay
        return replay.result
