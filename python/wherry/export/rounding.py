"""How much of what was trained is left after the weights are rounded."""

import dataclasses
import math

from wherry import Tensor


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
        return bool(self) and (self.kept < 0.9 or self.noise > 1)
