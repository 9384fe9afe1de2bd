"""What a run tells its caller."""

from __future__ import annotations

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """One optimizer step. Steps count from 1."""

    step: int
    loss: float
    seconds: float
    lr: float
    #: Before clipping; None when clipping is off.
    grad_norm: float | None
    batch_tokens: int


@dataclass(frozen=True)
class Result:
    """A finished run. The losses are None if nothing was held out."""

    tokens: int
    eval_loss_before: float | None
    eval_loss_after: float | None
    peak_bytes: int
    predicted_peak_bytes: int
    budget_bytes: int
    steps: int
    out: str
    sample: str | None = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the run, after its checkpoint was saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


class Listener:
    """Follows a run. This one prints notes to standard error, and nothing else."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as examples that were cut."""
        print(f"wherry: {text}", file=sys.stderr)

    def status(self, text: str) -> None:
        """A line about the run's progress."""

    def begin(self, done: int, steps: int) -> None:
        """Training starts, with `done` of its `steps` taken before."""

    def step(self, step: Step) -> None:
        """A step has been taken, and its checkpoint saved if one was due."""

    def end(self) -> None:
        """Training has stopped, for whatever reason."""
