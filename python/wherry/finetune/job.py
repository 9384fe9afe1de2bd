"""A fine-tuning job as the user states it. Imports only the standard library."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wherry.finetune.data import DataOptions
from wherry.finetune.events import Listener, Result

if TYPE_CHECKING:
    from wherry.finetune.forecast import Forecast

PathLike = str | os.PathLike[str]

# Each whole-number option's least and greatest value.
_COUNTS = {
    "steps": (0, 10**9),
    "batch": (1, 1 << 16),
    "accumulate": (1, 1024),
    "length": (2, 1 << 20),
    "warmup": (0, 10**9),
    "seed": (0, 2**63 - 1),
    "threads": (1, 1024),
    "lora": (1, 1 << 16),
    "save_every": (1, 10**9),
    "eval_every": (1, 10**9),
}
# What each other number must stay below.
_AMOUNTS = {
    "epochs": 10**6,
    "lr": math.inf,
    "clip": math.inf,
    "weight_decay": math.inf,
    "dropout": 1,
    "lora_alpha": math.inf,
}
CHOICES = {"precision": ("fp32", "bf16"), "optimizer": ("adamw", "adamw8bit")}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Job:
    """The options of `wherry finetune`, under the same names. None means "choose for me".

    `data` is a file, a folder, a list of them, or a `DataOptions` for the other data flags.
    """

    model: PathLike = "distilbert/distilgpt2"
    data: PathLike | Sequence[PathLike] | DataOptions = ()
    out: PathLike = "wherry-out"
    steps: int | None = None
    epochs: float | None = None
    batch: int = 8
    accumulate: int = 1
    length: int | None = None
    lr: float | None = None
    warmup: int | None = None
    clip: float = 1.0
    weight_decay: float = 0.0
    dropout: float | None = None
    precision: str = "fp32"
    optimizer: str = "adamw"
    seed: int = 0
    threads: int | None = None
    memory: str | int | None = None
    offload: PathLike | None = None
    lora: int | None = None
    lora_alpha: float | None = None
    lora_targets: Sequence[str] | None = None
    save_every: int | None = None
    eval_every: int | None = None
    resume: bool = False
    restart: bool = False
    profile: PathLike | None = None
    tensorboard: bool = False
    sample: bool = False

    def __post_init__(self) -> None:
        for name, (least, most) in _COUNTS.items():
            value = getattr(self, name)
            if value is not None and (type(value) is not int or not least <= value <= most):
                raise ValueError(
                    f"{flag(name)} must be a whole number from {least} to {most}, not {value!r}"
                )
        for name, limit in _AMOUNTS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 <= value < limit):
                bound = "finite" if limit == math.inf else f"below {limit}"
                raise ValueError(f"{flag(name)} must be at least 0 and {bound}, not {value!r}")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{flag(name)} must be {' or '.join(choices)}, not {value!r}")
        for name in ("out", "offload", "profile"):
            if getattr(self, name) == "":
                raise ValueError(f"{flag(name)} must not be empty")
        if self.steps is not None and self.epochs is not None:
            raise ValueError("give --steps or --epochs, not both")
        if self.resume and self.restart:
            raise ValueError("give --resume or --restart, not both")
        if self.lora is None and (self.lora_alpha is not None or self.lora_targets is not None):
            raise ValueError("--lora-alpha and --lora-targets need --lora RANK")

    @property
    def data_options(self) -> DataOptions:
        return self.data if isinstance(self.data, DataOptions) else DataOptions(self.data)

    def run(self, listener: Listener | None = None) -> Result:
        """Trains, and saves the model in `out`. Sets the process's seed and thread count."""
        from wherry.finetune.ranks import joined
        from wherry.finetune.run import run

        with joined(self, listener or Listener()) as own:
            return run(*own)

    def plan(self, listener: Listener | None = None) -> Forecast:
        """What `run` would need, without the weights and without training."""
        from wherry.finetune.forecast import forecast
        from wherry.finetune.ranks import joined

        with joined(self, listener or Listener()) as (job, own_listener, _):
            return forecast(job, own_listener)
