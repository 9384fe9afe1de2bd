"""Rounds weights so that what was trained is left, and measures how much of it is."""

import dataclasses
import math

from gguf import GGMLQuantizationType as Type

import wherry
from wherry import Tensor

BLOCK = 32
# In these types a block's values are multiples of its largest one over this number.
_STEPS = {Type.Q4_0: 8, Type.Q5_0: 16, Type.Q8_0: 127}


def dithered(tuned: Tensor, own: Type, wanted: Type, generator: wherry.Generator) -> Tensor:
    """Prepares a base of type `own`, with its update, for rounding to `wanted`.

    Such a base lies on the new grid, where the nearest value undoes a small update, or halfway
    between two of its points, where the update's sign alone decides, and is magnified many times.
    Noise as wide as the finer grid's step makes rounding keep the update on average.
    """
    if own not in _STEPS or wanted not in _STEPS:
        return tuned
    blocks = tuned.reshape(-1, BLOCK)
    largest = blocks.abs().amax(-1, keepdim=True)
    step = largest / max(_STEPS[own], _STEPS[wanted])
    moved = blocks + (wherry.rand(blocks.shape, generator=generator) - 0.5) * step
    # The largest value sets the grid, so it stays, and stays the largest.
    limit = largest - step / 64
    return blocks.where(blocks.abs() == largest, moved.clamp(-limit, limit)).reshape(tuned.shape)


@dataclasses.dataclass
class Survival:
    """Sums over the matrices that training changed. The update is the tuned less the base."""

    _update: float = 0.0
    _along: float = 0.0
    _stored: float = 0.0

    def add(self, base: Tensor, tuned: Tensor, rounded: Tensor) -> None:
        update, stored = tuned.float() - base.float(), rounded - base.float()
        if size := float((update * update).sum()):
            self._update += size
            self._along += float((update * stored).sum())
            self._stored += float((stored * stored).sum())

    def __bool__(self) -> bool:
        return self._update > 0

    @property
    def kept(self) -> float:
        """The share of the update that is in the file, measured along the update itself."""
        return self._along / self._update

    @property
    def noise(self) -> float:
        """The size of all else that rounding changed, as a multiple of the update's."""
        return math.sqrt(max(0.0, self._stored / self._update - self.kept**2))

    @property
    def at_risk(self) -> bool:
        return bool(self) and (self.kept < 0.9 or math.hypot(self.kept - 1, self.noise) > 1)
