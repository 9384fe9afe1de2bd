"""A task's loss and metrics on a model, planned under the budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

import wherry
from wherry import Tensor
from wherry.finetune.data import TreeBatch, Trees
from wherry.finetune.options import PathArgument
from wherry.finetune.planning.sizes import Sizes
from wherry.finetune.tasks.base import Results, Task
from wherry.finetune.training.precision import products_in
from wherry.finetune.training.ranks import Ranks
from wherry.models import LanguageModel

Scores = dict[str, float]
"""The mean loss under "loss", and the task's metrics."""


class Evaluator:
    """Runs `task.evaluate` on the parts of `trees`. `offload` is for a model that is on disk."""

    def __init__(
        self,
        model: LanguageModel,
        task: Task,
        trees: Trees,
        ranks: Ranks,
        memory: int,
        offload: PathArgument | None,
    ) -> None:
        precision = task.options.precision

        def evaluate(inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
            if model.training:
                model.eval()
            task.place = (ranks.rank, ranks.size)
            narrow = wherry.autocast("cpu", enabled=precision == "bf16")
            with wherry.no_grad(), products_in(precision), narrow:
                return task.evaluate(model, *inputs)

        model.eval()
        self._task, self._ranks = task, ranks
        static = wherry.to_static(evaluate, memory=memory, offload=offload)
        self.sizes = Sizes(static, task.inputs, trees)
        self._loss, self._weight = 0.0, 0

    def results(self, between: Callable[[], None] = lambda: None) -> Results:
        """Calls `between` before each batch."""
        self._loss, self._weight = 0.0, 0
        for step in self.sizes.trees:
            between()
            self._weight += self._task.weight(step)
            for own in step.parts:
                for part, (loss, *outputs) in self._of_all_ranks(*self.sizes(own)):
                    self._loss += float(loss)
                    yield part, outputs

    def scores(self, between: Callable[[], None] = lambda: None) -> Scores | None:
        """None if there is no example."""
        if not len(self.sizes.trees):
            return None
        results = self.results(between)
        metrics = self._task.metrics(results)
        for _ in results:
            pass
        return {"loss": self._loss / max(1, self._weight), **metrics}

    def _of_all_ranks(
        self, part: TreeBatch, outputs: Sequence[Tensor]
    ) -> list[tuple[TreeBatch, Sequence[Tensor]]]:
        if self._ranks.size == 1:
            return [(part, outputs)]
        own = [[array.tolist() for array in group] for group in (astuple(part), outputs)]
        return [
            (
                TreeBatch(*(np.array(values, np.int64) for values in arrays)),
                [wherry.tensor(values, dtype=like.dtype) for values, like in zip(tensors, outputs)],
            )
            for arrays, tensors in self._ranks.gather(own)
        ]
