"""The best held-out score of a run, and with `--keep best` the weights that had it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import wherry
from wherry import checkpoint, nn
from wherry.finetune.events import describe_scores
from wherry.finetune.training.evaluator import Scores

Record = tuple[int, Scores]
"""A step, and the held-out scores after it."""

# Clearly worse is a loss that is higher by this share and this much, or a score lower by this much.
WORSE_LOSS_SHARE = 0.05
WORSE_LOSS = 0.01
WORSE_SCORE = 0.02


@dataclass(frozen=True)
class Best:
    model: nn.Module
    #: The metric that should be high. Without one, or in a tie, the lower loss is better.
    score: str | None
    #: Where the weights are kept, if they are.
    folder: Path | None

    def _rank(self, scores: Scores) -> tuple[float, float]:
        return scores.get(self.score or "", 0.0), -scores["loss"]

    def kept(self) -> Record | None:
        """The weights on disk may be of a later step than the checkpoint."""
        if self.folder is None or not checkpoint.exists(self.folder):
            return None
        saved = checkpoint.peek(self.folder)
        return saved["step"], saved["scores"]

    def consider(self, best: Record | None, step: int, scores: Scores) -> Record:
        """The better of the two."""
        best = best if self.folder is None else self.kept()
        if best is not None and self._rank(best[1]) >= self._rank(scores):
            return best
        if self.folder is not None:
            wherry.memory.trim()
            extra = {"step": step, "scores": scores}
            checkpoint.save(self.folder, self.model, extra=extra, frozen=False)
        return step, scores

    def restore(self) -> None:
        if self.folder is not None:
            wherry.memory.trim()
            checkpoint.load(self.folder, self.model)

    def warning(self, best: Record, last: Scores) -> str | None:
        step, scores = best
        if self.score in last and self.score in scores:
            worse = last[self.score] < scores[self.score] - WORSE_SCORE
        else:
            worse = last["loss"] > scores["loss"] + max(
                WORSE_LOSS, WORSE_LOSS_SHARE * scores["loss"]
            )
        if not worse:
            return None
        advice = "--keep best would save those weights" if step else "try a lower --lr"
        return (
            f"the last weights are worse on the held-out data ({describe_scores(last)}) than those "
            f"after step {step:,} ({describe_scores(scores)}); {advice}"
        )
