"""What a run tells its caller."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from wherry._io.terminal import printable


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
    #: The tokens that were computed: shared prefixes once, and padding included.
    positions: int = 0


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
    #: A command that tries the saved model.
    next_command: str | None = None
    #: The step whose weights were saved.
    kept_step: int | None = None
    #: The held-out loss under "loss", and the task's metrics.
    scores_before: dict[str, float] | None = None
    scores_after: dict[str, float] | None = None


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2g} seconds"
    # Only here, so that a run does not hold the library for nothing.
    from humanize import precisedelta

    unit = "hours" if seconds >= 86400 else "minutes" if seconds >= 600 else "seconds"
    return precisedelta(seconds, unit, format="%.0f")


def describe_score(name: str, value: float) -> str:
    return f"{value:.4f}" if name == "loss" else f"{value:.1%}"


def describe_scores(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{k.replace('_', ' ')} {describe_score(k, v)}" for k, v in scores.items())


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or SIGHUP stopped the run, after saving any step that it took."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


class Listener:
    """Follows a run. This one prints notes to standard error, and nothing else."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as examples that were cut."""
        print(printable(f"wherry: {text}"), file=sys.stderr)

    def status(self, text: str) -> None:
        """A line about the run's progress."""

    def begin(self, done: int, steps: int) -> None:
        """Training starts, with `done` of its `steps` taken before."""

    def step(self, step: Step) -> None:
        """A step has been taken, and its checkpoint saved if one was due."""

    def expect(self, steps: int) -> None:
        """Under a time limit, the run now looks like taking this many steps."""

    def evaluated(self, step: int, scores: Mapping[str, float]) -> None:
        """The held-out loss, under "loss", and the task's metrics after a step."""

    def end(self) -> None:
        """Training has stopped, for whatever reason."""
