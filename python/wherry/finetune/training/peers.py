"""The places where a run on several ranks differs from one in a single process."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from wherry import checkpoint
from wherry.finetune.output import Output, claimed
from wherry.finetune.space import Need
from wherry.finetune.trainer import Trainer


class Peers:
    """A process that has none. `ranks.py` has the other kind."""

    def claim(self, folder: Path) -> AbstractContextManager[Output]:
        return claimed(folder)

    def share(self, value: Any) -> Any:
        """The first rank's value."""
        return value

    def own_needs(self, needs: list[Need]) -> list[Need]:
        return needs

    def require_same(self, identity: dict[str, Any]) -> None:
        """Raises unless all ranks have the same model, data and options."""

    def part_streams(self, seed: int) -> None:
        """Gives each rank dropout masks of its own."""

    def stop_signal(self, signal: int | None) -> int | None:
        """A signal that any rank has had."""
        return signal

    def save(self, folder: Path, trainer: Trainer, extra: dict[str, Any]) -> None:
        checkpoint.save(folder, trainer.model, trainer.optimizer, extra=extra, frozen=False)

    def load(self, folder: Path, trainer: Trainer) -> None:
        checkpoint.load(folder, trainer.model, trainer.optimizer)
