"""Supervised fine-tuning: predict the next token of a text, or of a chat's answers."""

from __future__ import annotations

from itertools import islice

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry.finetune.data import IGNORE, Dataset, TreeBatch, TreeStep
from wherry.finetune.tasks.base import Mistake, Results, Task, tree_of
from wherry.models import LanguageModel, Tree
from wherry.tokenizer import Tokenizer

_INSPECTED = 256


def _loss_and_logits(
    model: LanguageModel, tree: Tree, index: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    logits = model.head(model.hidden_at(tree, index))
    return F.cross_entropy(logits, targets, ignore_index=IGNORE, reduction="sum"), logits


class Sft(Task):
    #: Whether examples have prompts. Nobody expects a plain text to be matched token for token.
    _has_answers = True

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        learned = (ids[trained] for ids, trained in islice(dataset.train, _INSPECTED))
        ends = {int(ids[-1]) for ids in learned} & dataset.stop_ids
        self.stop_tokens = {token: tokenizer.decode([token]) for token in ends}
        held_out = islice(dataset.held_out, _INSPECTED)
        self._has_answers = not all(trained[1:].all() for _, trained in held_out)

    def inputs(self, part: TreeBatch) -> tuple[Tree, Tensor, Tensor]:
        return tree_of(part), wherry.from_numpy(part.index), wherry.from_numpy(part.targets)

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        return _loss_and_logits(model, tree, *inputs)[0]

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        loss, logits = _loss_and_logits(model, tree, *inputs)
        return (loss,) if self.training and not self._has_answers else (loss, logits.argmax(-1))

    def metrics(self, results: Results) -> dict[str, float]:
        """If each token of an answer is the likeliest, generation gives just that answer."""
        if self.training and not self._has_answers:
            return {}
        wrong = count = 0
        self.mistakes.clear()
        for part, (likeliest,) in results:
            missed = (part.targets != IGNORE) & (part.targets != likeliest.numpy())
            numbers = {*part.numbers[part.sequences[missed]].tolist()}
            wrong, count = wrong + len(numbers), count + int((part.numbers >= 0).sum())
            for number in numbers if self._has_answers else ():
                self.add_mistake(Mistake(number))
        return {"exact_match": (count - wrong) / count}

    def weight(self, step: TreeStep) -> int:
        return step.trained


TASK = Sft
