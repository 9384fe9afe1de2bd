"""What an evaluation found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from wherry._io.terminal import printable
from wherry.finetune.events import describe_score

_SHOWN_CHARS = 160


@dataclass(frozen=True)
class Wrong:
    """One of the examples that the model got wrong."""

    input: str
    expected: str
    answer: str
    #: As `file:line`.
    place: str


def _line(text: str) -> str:
    text, half = " ".join(text.split()), _SHOWN_CHARS // 2
    return text if len(text) <= _SHOWN_CHARS else f"{text[:half]} ... {text[-half:]}"


@dataclass(frozen=True)
class Evaluation:
    """Printing it gives the report. A score is also an attribute, as in `result.accuracy`."""

    task: str
    examples: int
    #: The mean loss under "loss", and the task's metrics, as shares of 1.
    scores: dict[str, float]
    base_model: str | None = None
    base: dict[str, float] | None = None
    wrong: list[Wrong] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    peak_bytes: int = 0

    def __getattr__(self, name: str) -> float:
        try:
            found: float = self.__dict__["scores"][name]
        except KeyError:
            raise AttributeError(f"the evaluation has no score {name!r}") from None
        return found

    def as_dict(self) -> dict[str, Any]:
        """As `wherry eval --json` prints it."""
        rest = {key: getattr(self, key) for key in ("task", "base_model", "base", "peak_bytes")}
        wrong = [vars(example) for example in self.wrong]
        return {"examples": self.examples, **self.scores, **rest, "wrong": wrong}

    def __str__(self) -> str:
        lines = []
        for example in self.wrong:
            lines += [f"wrong     {example.place}", f"  given   {_line(example.input)}"]
            lines += [f"  wanted  {_line(example.expected)}", f"  got     {_line(example.answer)}"]
        lines += self.remarks
        lines += [f"base      {self.base_model}"] if self.base else []
        title = f"{self.examples:,} example{'s' * (self.examples != 1)}"
        lines.append(f"{title:<20}{'model':>9}" + f"{'base':>9}" * bool(self.base))
        for name in self.scores:
            cells = (describe_score(name, s[name]) for s in (self.scores, self.base) if s)
            lines.append(f"{name.replace('_', ' '):<20}" + "".join(f"{c:>9}" for c in cells))
        return printable("\n".join(lines))
