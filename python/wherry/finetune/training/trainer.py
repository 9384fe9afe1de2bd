"""The training step, planned under the budget."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wherry
from wherry import Tensor
from wherry.finetune.data import Shape, Trees, TreeStep
from wherry.finetune.options import PathArgument
from wherry.finetune.planning.sizes import Cost, Sizes
from wherry.finetune.tasks.base import Task
from wherry.finetune.training.precision import products_in
from wherry.finetune.training.ranks import Ranks
from wherry.jit.replay import Replays
from wherry.models import LanguageModel
from wherry.optim import AdamW, AdamW8bit

_OPTIMIZERS = {"adamw": AdamW, "adamw8bit": AdamW8bit}


class Trainer:
    """Takes the steps of `trees`. `offload` is for a model that is on disk.

    A step of one part is one plan, in which gradients come and go. With accumulation the gradients
    stay, each part is a call, and the update is another, so no plan grows with the parts.
    """

    def __init__(
        self,
        model: LanguageModel,
        task: Task,
        trees: Trees,
        ranks: Ranks,
        memory: int,
        offload: PathArgument | None,
        accumulates: bool = False,
    ) -> None:
        self.model, self.task, self.ranks = model.train(), task, ranks
        self._options = options = task.options
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        groups: dict[tuple[float, bool], list[Tensor]] = {}
        for name, p in model.named_parameters():
            if p.requires_grad:
                groups.setdefault((task.rate_scale(model, name), p.ndim <= 1), []).append(p)
        #: Each group's multiple of the learning rate, and whether it holds vectors.
        self._kinds = sorted(groups)
        kind = _OPTIMIZERS[options.optimizer]
        listed = [{"params": groups[key]} for key in self._kinds]
        self.optimizer = ranks.shard(kind(listed, weight_decay=0.0))
        self._accumulates = accumulates
        if self._accumulates:
            ranks.allocate_gradients(self.optimizer)
        static = wherry.to_static(memory=memory, offload=offload, keep_grads=self._accumulates)
        self._planned_part = Replays(static(self._part))
        self._planned_update = Replays(static(self._update))
        self.sizes = Sizes(self._planned_part, task.inputs, trees)
        self.update_cost = Cost(0, 0, 0, 0.0)
        self._configure(1.0)

    def keep_recordings(self, spare_bytes: int) -> None:
        """Lets steps of a shape that has been seen skip their Python code, within this memory."""
        # Between the calls of such a step, the sharded optimizer keeps notes in Python.
        if not (self._accumulates and self.ranks.size > 1):
            self._planned_part.spare_bytes = self._planned_update.spare_bytes = spare_bytes // 2

    def checkpoint_bytes(self) -> int:
        """The size of the trained weights and the optimizer's state."""
        # Each of the two moments takes four bytes, or one and a share of its block's scale.
        moment = 4 if self._options.optimizer == "adamw" else 1.05
        return int((4 + 2 * moment) * sum(p.numel() for p in self.parameters))

    def _part(self, inputs: tuple[Any, ...], weight: Tensor) -> tuple[Tensor, Tensor | None]:
        precision = self._options.precision
        if not self.model.training:
            self.model.train()
        self.task.place = (self.ranks.rank, self.ranks.size)
        with products_in(precision):
            with wherry.autocast("cpu", enabled=precision == "bf16"):
                # The whole step's weight: a part's own would weight the parts unequally.
                loss = self.task.loss(self.model, *inputs) / weight
            loss.backward()
        return loss.detach(), None if self._accumulates else self._update()

    def _update(self) -> Tensor | None:
        limit = self._options.clip
        norm = self.ranks.clip(self.optimizer, self.parameters, limit) if limit else None
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=not self._accumulates)
        return norm

    def _configure(self, lr: float) -> None:
        """Before every step, since loading a checkpoint brings back the settings that it had."""
        for group, (scale, vectors) in zip(self.optimizer.param_groups, self._kinds):
            group["lr"] = scale
            # Matrices only: decay would pull the norms' gains towards zero.
            group["weight_decay"] = 0.0 if vectors else self._options.weight_decay
        self._planned_part.factors["lr"] = self._planned_update.factors["lr"] = lr

    def step(self, step: TreeStep, lr: float) -> tuple[float, float | None, int]:
        """Returns the mean loss, the gradient's norm, and the positions that were computed."""
        self._configure(lr)
        total, norm, positions = 0.0, None, 0
        weight = wherry.tensor(float(max(1, self.task.weight(step))))
        for own in step.parts:
            part, (loss, norm) = self.sizes(own, weight)
            total, positions = total + float(loss), positions + part.shape.size
        if self._accumulates:
            norm = self._planned_update()
        total, positions = map(sum, zip(*self.ranks.gather([total, positions])))
        return total, None if norm is None else float(norm), positions

    def required_checks(self) -> list[Callable[[], None]]:
        """Each plans a call that must fit the budget, and raises BudgetError if it does not."""

        def update() -> None:
            if self._accumulates:
                self.update_cost = Cost.of(self._planned_update.plan())

        return [lambda: self.sizes.check_largest(wherry.tensor(1.0)), update]

    def check_usual(self) -> None:
        self.sizes.check_usual(wherry.tensor(1.0))

    def plan(self, shape: Shape) -> wherry.jit.Plan:
        return self.sizes.plan(shape, wherry.tensor(1.0))

    def mean_work(self) -> float:
        return self.sizes.mean_work() + self.update_cost.work
