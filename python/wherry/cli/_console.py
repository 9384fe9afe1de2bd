"""How `wherry finetune` shows a run: to a person, or to a program."""

from __future__ import annotations

import json
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from typing import NoReturn

from tqdm import tqdm

from wherry._io.terminal import printable
from wherry.finetune.events import Listener, Result, Step, describe_score, describe_scores
from wherry.memory import format_size

_BAR = "{n_fmt}/{total_fmt} {bar} {remaining} left{postfix}"
# The share of the newest step in the speed that is shown.
_SMOOTHING = 0.1


class JsonConsole(Listener):
    def status(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def step(self, step: Step) -> None:
        print(json.dumps(asdict(step)), flush=True)

    def result(self, result: Result) -> None:
        row = {k: v for k, v in asdict(result).items() if k not in ("sample", "next_command")}
        print(json.dumps(row), flush=True)


class TextConsole(Listener):
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._held_out = ""
        self._tokens = self._seconds = 0.0

    def note(self, text: str) -> None:
        tqdm.write(printable(f"wherry: {text}"), file=sys.stderr)

    def status(self, text: str) -> None:
        tqdm.write(printable(text))
        sys.stdout.flush()

    def begin(self, done: int, steps: int) -> None:
        if done == steps:
            return
        self._bar = tqdm(
            initial=done,
            total=steps,
            bar_format=_BAR,
            # A log file keeps every redrawing of the bar.
            mininterval=0.1 if sys.stderr.isatty() else 5.0,
            miniters=1,
            smoothing=_SMOOTHING,
            dynamic_ncols=True,
            # The first step comes first: under a time limit, it tells how many there will be.
            delay=1e-6,
        )

    def expect(self, steps: int) -> None:
        if self._bar is not None:
            self._bar.total = steps

    def evaluated(self, step: int, scores: Mapping[str, float]) -> None:
        # The task's first metric says more than the loss does.
        self._held_out = f", held-out {describe_scores(dict(list(scores.items())[:2][-1:]))}"

    def step(self, step: Step) -> None:
        self._tokens = (1 - _SMOOTHING) * self._tokens + step.batch_tokens
        self._seconds = (1 - _SMOOTHING) * self._seconds + step.seconds
        if self._bar is not None:
            figures = f"{self._tokens / self._seconds:,.0f} tokens/s, loss {step.loss:.3f}"
            self._bar.set_postfix_str(figures + self._held_out, refresh=False)
            self._bar.update()

    def end(self) -> None:
        if self._bar is not None:
            self._bar.delay = 0
            self._bar.close()

    def result(self, result: Result) -> None:
        if result.sample is not None:
            self.status(f"sample\n{textwrap.indent(printable(result.sample), '    ')}")
        # A checkpoint of release 0.1 has the loss alone.
        before = {"loss": result.eval_loss_before, **(result.scores_before or {})}
        for name, last in (result.scores_after or {}).items():
            if (first := before.get(name)) is not None:
                self.status(
                    f"result    held-out {name.replace('_', ' ')} {describe_score(name, first)} "
                    f"before, {describe_score(name, last)} after"
                )
        self.status(
            f"memory    actual peak {format_size(result.peak_bytes)}, "
            f"predicted {format_size(result.predicted_peak_bytes)}, "
            f"budget {format_size(result.budget_bytes)}"
        )
        hint = f"; try it with: {result.next_command}" if result.next_command else ""
        self.status(f"saved     {result.out}{hint}")
