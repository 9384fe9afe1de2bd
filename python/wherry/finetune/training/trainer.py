"""The training step and the evaluation, each planned under the budget."""

from __future__ import annotations

from typing import TYPE_CHECKING

import wherry
from wherry import Tensor
from wherry.finetune.data import Batch
from wherry.finetune.tasks.base import Task
from wherry.finetune.training.ranks import Ranks
from wherry.models import LanguageModel
from wherry.optim import AdamW, AdamW8bit

if TYPE_CHECKING:
    from wherry.jit import Plan

Inputs = tuple[Tensor, ...]

_OPTIMIZERS = {"adamw": AdamW, "adamw8bit": AdamW8bit}


class Trainer:
    """Takes whole batches, and computes this rank's rows of them."""

    def __init__(
        self, model: LanguageModel, task: Task, ranks: Ranks, memory: int, on_disk: bool
    ) -> None:
        self.model, self.task, self.ranks, self.on_disk = model, task, ranks, on_disk
        self._options = options = task.options
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1]},
            {"params": [p for p in self.parameters if p.ndim == 1]},
        ]
        kind = _OPTIMIZERS[options.optimizer]
        self.optimizer = ranks.shard(kind([g for g in groups if g["params"]], weight_decay=0.0))
        folder = options.offload if on_disk else None
        self._step = wherry.to_static(self._update, memory=memory, offload=folder)
        self._evaluation = wherry.to_static(self._held_out_loss, memory=memory, offload=folder)

    def checkpoint_bytes(self) -> int:
        """The size of the trained weights and the optimizer's state."""
        # Each of the two moments takes four bytes, or one and a share of its block's scale.
        moment = 4 if self._options.optimizer == "adamw" else 1.05
        return int((4 + 2 * moment) * sum(p.numel() for p in self.parameters))

    def _loss(self, inputs: Inputs) -> Tensor:
        with wherry.autocast("cpu", enabled=self._options.precision == "bf16"):
            return self.task.loss(self.model, *inputs)

    def _update(self, parts: list[Inputs], weight: int) -> tuple[Tensor, Tensor | None]:
        total = wherry.zeros(())
        for inputs in parts:
            # Divide by the whole batch's weight: a part's own would weight the parts unequally.
            loss = self._loss(inputs) / float(weight)
            loss.backward()
            total = total + loss.detach()
        limit = self._options.clip
        norm = self.ranks.clip(self.optimizer, self.parameters, limit) if limit else None
        self.optimizer.step()
        self.optimizer.zero_grad()
        return self.ranks.sum_(total), norm

    def _held_out_loss(self, parts: list[Inputs]) -> Tensor:
        with wherry.no_grad():
            return self.ranks.sum_(self._loss(*parts))

    def _parts(self, batch: Batch) -> list[Inputs]:
        own = batch.shard(self.ranks.rank, self.ranks.size)
        return list(map(self.task.inputs, own.split(-(-self._options.batch // self.ranks.size))))

    def _configure(self, lr: float) -> None:
        self.model.train()
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        # Matrices only: decay would pull the norms' gains towards zero.
        self.optimizer.param_groups[0]["weight_decay"] = self._options.weight_decay

    def step(self, batch: Batch, lr: float) -> tuple[float, float | None]:
        """Takes one step. Returns the mean loss, and the gradient's norm."""
        self._configure(lr)
        loss, norm = self._step(self._parts(batch), max(1, self.task.weight(batch)))
        return float(loss), None if norm is None else float(norm)

    def evaluate(self, batch: Batch) -> float:
        """The batch's summed loss."""
        self.model.eval()
        return float(self._evaluation(self._parts(batch)))

    def plan_step(self, batch: Batch) -> Plan:
        self._configure(1.0)
        return self._step.plan(self._parts(batch), 2)

    def plan_evaluation(self, batch: Batch) -> Plan:
        self.model.eval()
        return self._evaluation.plan(self._parts(batch))
