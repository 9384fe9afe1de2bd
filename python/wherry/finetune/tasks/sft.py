"""Supervised fine-tuning: predict the next token of a text, or of a chat's answers."""

from __future__ import annotations

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry.finetune.data import IGNORE, Batch
from wherry.finetune.tasks.base import Task
from wherry.models import LanguageModel


class Sft(Task):
    def inputs(self, part: Batch) -> tuple[Tensor, ...]:
        return wherry.from_numpy(part.inputs), wherry.from_numpy(part.targets)

    def loss(self, model: LanguageModel, *inputs: Tensor) -> Tensor:
        tokens, targets = inputs
        logits = model(tokens).flatten(0, 1)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORE, reduction="sum")

    def weight(self, batch: Batch) -> int:
        return batch.trained


TASK = Sft
