"""Supervised fine-tuning: predict the next token of a text, or of a chat's answers."""

from __future__ import annotations

from itertools import islice

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry.finetune.data import IGNORE, Dataset, TreeBatch, TreeStep
from wherry.finetune.tasks.base import Task, tree_of
from wherry.models import LanguageModel, Tree
from wherry.tokenizer import Tokenizer

_INSPECTED = 256


class Sft(Task):
    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        learned = (ids[trained] for ids, trained in islice(dataset.train, _INSPECTED))
        ends = {int(ids[-1]) for ids in learned} & tokenizer.stop_ids
        self.stop_tokens = {token: tokenizer.decode([token]) for token in ends}

    def inputs(self, part: TreeBatch) -> tuple[Tree, Tensor, Tensor]:
        return tree_of(part), wherry.from_numpy(part.index), wherry.from_numpy(part.targets)

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        index, targets = inputs
        logits = model.head(model.hidden_at(tree, index))
        return F.cross_entropy(logits, targets, ignore_index=IGNORE, reduction="sum")

    def weight(self, step: TreeStep) -> int:
        return step.trained


TASK = Sft
