"""A fine-tuning job: its options, and the two things to do with them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from wherry.finetune.events import Listener, Result
from wherry.finetune.options import Options

if TYPE_CHECKING:
    from wherry.finetune.forecast import Forecast


@dataclass(frozen=True, kw_only=True)
class Job(Options):
    """The options of `wherry finetune`, under the same names. None means "choose for me"."""

    def run(self, listener: Listener | None = None) -> Result:
        """Trains, and saves the model in `out`. Sets the process's seed and thread count."""
        from wherry.finetune.run import run

        return run(self, listener or Listener())

    def plan(self, listener: Listener | None = None) -> Forecast:
        """What `run` would need, without the weights and without training."""
        from wherry.finetune.forecast import forecast

        return forecast(self, listener or Listener())
