"""Runs a recorded call again without its Python code."""

from __future__ import annotations

from wherry import memory
from wherry.jit.static import StaticFunction


def _beside_the_arena() -> int:
    """What the process holds apart from the memory that is kept for plans to reuse."""
    return memory.resident() - memory.reserved() + memory.allocated()


class Replay:
    """Calls a static function of no arguments once; `run` then repeats its ops.

    The ops read the same tensors, with the values that they hold by then, and write the same
    tensors. So what varies must be changed in place. No tensor may move to disk in between.
    """

    def __init__(self, function: StaticFunction) -> None:
        self._budget = function._options.budget
        self._recording = function._options.start()
        try:
            self.result = function._record(self._recording, (), {})
            self._peak = self._recording.prepare().peak_bytes
            self._recording.run()
        except BaseException:
            self._recording.close()
            raise
        self._held = _beside_the_arena() if self._budget else 0

    def fits(self) -> bool:
        """Whether the plan still keeps to its budget, now that the process may have grown."""
        return not self._budget or self._peak + _beside_the_arena() - self._held <= self._budget

    def run(self) -> None:
        self._recording.run()
