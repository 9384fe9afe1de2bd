"""How `wherry finetune` shows a run: to a person, or to a program."""

from __future__ import annotations

import json
import shlex
import sys
import textwrap
from dataclasses import asdict
from typing import NoReturn

from tqdm import tqdm

from wherry.finetune import Listener, Result, Step
from wherry.memory import format_size


class JsonConsole(Listener):
    def status(self, text: str) -> None:
        print(text, file=sys.stderr)

    def step(self, step: Step) -> None:
        print(json.dumps(asdict(step)), flush=True)

    def result(self, result: Result) -> None:
        print(json.dumps({k: v for k, v in asdict(result).items() if k != "sample"}), flush=True)


class TextConsole(Listener):
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def note(self, text: str) -> None:
        tqdm.write(f"wherry: {text}", file=sys.stderr)

    def status(self, text: str) -> None:
        tqdm.write(text)
        sys.stdout.flush()

    def begin(self, done: int, steps: int) -> None:
        # A log file keeps every redrawing of the bar.
        interval = 0.1 if sys.stderr.isatty() else 5.0
        self._bar = tqdm(initial=done, total=steps, unit="step", mininterval=interval, miniters=1)

    def step(self, step: Step) -> None:
        if self._bar is not None:
            speed = step.batch_tokens / step.seconds
            self._bar.set_postfix_str(f"loss {step.loss:.3f}, {speed:,.0f} tokens/s", refresh=False)
            self._bar.update()

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def result(self, result: Result) -> None:
        if result.sample is not None:
            # A model can write terminal control codes as easily as anything else.
            text = "".join(c if c.isprintable() or c in "\n\t" else "?" for c in result.sample)
            print(f"sample\n{textwrap.indent(text, '    ')}")
        if result.eval_loss_before is not None and result.eval_loss_after is not None:
            print(
                f"result    held-out loss {result.eval_loss_before:.4f} before, "
                f"{result.eval_loss_after:.4f} after"
            )
        print(
            f"memory    actual peak {format_size(result.peak_bytes)}, "
            f"predicted {format_size(result.predicted_peak_bytes)}, "
            f"budget {format_size(result.budget_bytes)}"
        )
        out = shlex.quote(result.out)
        print(f'saved     {result.out}; try it with: wherry generate --model {out} "Your text"')
