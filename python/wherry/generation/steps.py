"""Feeds a model tokens through a cache of fixed size, by plans that are recorded once."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import wherry
from wherry import _C, Tensor
from wherry.jit import StaticFunction
from wherry.jit.replay import Replay
from wherry.models import LanguageModel
from wherry.models.cache import TreeCache

Folder = str | os.PathLike[str]

#: A step is padded to one of these numbers of tokens, so that few plans serve every step.
SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)


class Outputs(NamedTuple):
    """For each wanted token, the likeliest next one and its logit; for a batch of 1, all logits."""

    best: Tensor
    highest: Tensor
    logits: Tensor | None

    def likeliest(self, count: int) -> list[int]:
        if not all(map(math.isfinite, self.highest.tolist()[:count])):
            raise FloatingPointError("the model's logits are not finite: its weights are damaged")
        best: list[int] = self.best.tolist()
        return best[:count]


@contextlib.contextmanager
def inference(model: LanguageModel) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    precision = wherry.get_float32_matmul_precision()
    try:
        if model.quantized:
            # Rounding the activations to 16 bits is faster, and is lost beside the weights' own.
            wherry.set_float32_matmul_precision("high")
        for module in training:
            module.training = False
        with wherry.no_grad():
            yield
    finally:
        wherry.set_float32_matmul_precision(precision)
        for module in training:
            module.training = True


class Steps:
    """Nothing takes memory before the first `run`, so this can be planned on an outline."""

    def __init__(
        self,
        model: LanguageModel,
        capacity: int,
        batch: int,
        largest: int,
        memory: int | None,
        offload: Folder | None,
    ) -> None:
        self.model, self.batch, self.largest = model, batch, largest
        self.cache = TreeCache(model.config, capacity)
        self._memory, self._offload = memory, offload
        self._started = False
        # Tokens, positions, places in the cache, and which tokens are wanted.
        self._inputs = wherry.zeros(4, largest, dtype=wherry.int64)
        self._replays: dict[tuple[int, bool], Replay] = {}
        if self.cache.recurrent:
            # The first pass shows which states the layers keep.
            self._plan(1, None)
            self.cache.make_states()

    def check(self, memory: int) -> None:
        """Raises BudgetError unless the largest step fits."""
        self._plan(self.largest, max(1 << 20, memory - self.cache.saved_bytes))

    def takes(self, waiting: int) -> int:
        """How many of these tokens to run at once. Padding would change a recurrent state."""
        count = min(waiting, self.largest)
        return max(size for size in SIZES if size <= count) if self.cache.recurrent else count

    def start(self) -> None:
        if not self._started:
            self.cache.touch(whole=self._memory is not None and self._offload is None)
            self._started = True

    def run(
        self,
        tokens: Sequence[int],
        positions: Sequence[int],
        places: Sequence[int],
        wanted: Sequence[int],
    ) -> Outputs:
        """`places` and `wanted` ascend. The results are good until the next run."""
        size = next(size for size in SIZES if size >= len(tokens))
        # Padding repeats the last token, which writes the same keys to the same place.
        rows = (tokens, positions, places, wanted or [0])
        padded = [[*row, *[row[-1]] * (size - len(row))] for row in rows]
        self._inputs[:, :size].copy_(wherry.tensor(padded))
        if self._offload is not None:
            with inference(self.model):
                outputs: Outputs = self._static(size, self._memory)()
            return outputs
        key = (size, self.cache.long)
        replay = self._replays.get(key)
        if replay is not None and replay.fits():
            replay.run()
        else:
            self._replays.pop(key, None)
            replay = self._replays[key] = self._record(size)
        return cast(Outputs, replay.result)

    def _record(self, size: int) -> Replay:
        with inference(self.model):
            with contextlib.suppress(wherry.BudgetError):
                return Replay(self._static(size, self._memory))
            # The budget was checked for one plan, and the others have taken its room.
            self._replays.clear()
            _C.clear_plans()
            wherry.memory.trim()
            return Replay(self._static(size, self._memory))

    def _plan(self, size: int, memory: int | None) -> None:
        with inference(self.model):
            self._static(size, memory).plan()

    def _static(self, size: int, memory: int | None) -> StaticFunction:
        offload = None if memory is None else self._offload
        return wherry.to_static(functools.partial(self._step, size), memory, offload)

    def _step(self, size: int) -> Outputs:
        tokens, positions, places, wanted = self._inputs[:, :size]
        # A step of one token has no others to leave out.
        index = None if size == 1 else wanted[: self.batch]
        logits = self.model.head(self.model.hidden_in(self.cache, tokens, positions, places, index))
        highest, best = logits.max(1)
        return Outputs(best, highest, logits[0] if self.batch == 1 else None)
