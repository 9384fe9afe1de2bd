"""The training step and the evaluation, each planned under the budget."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import wherry
import wherry.nn.functional as F
from wherry import Tensor, nn
from wherry.finetune.data import IGNORE, Batch
from wherry.finetune.job import Job
from wherry.models import LanguageModel
from wherry.optim import AdamW, AdamW8bit, Optimizer

if TYPE_CHECKING:
    from wherry.jit import Plan

Part = tuple[Tensor, Tensor]

_OPTIMIZERS = {"adamw": AdamW, "adamw8bit": AdamW8bit}


def _tensors(batch: Batch) -> Part:
    return wherry.from_numpy(batch.inputs), wherry.from_numpy(batch.targets)


def _blank(rows: int, width: int) -> Part:
    shape = (rows, width)
    return wherry.zeros(shape, dtype=wherry.int64), wherry.zeros(shape, dtype=wherry.int64)


class Trainer:
    def __init__(self, model: LanguageModel, job: Job, memory: int, offload: bool) -> None:
        self.model = model
        self.job = job
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1]},
            {"params": [p for p in self.parameters if p.ndim == 1]},
        ]
        optimizer = _OPTIMIZERS[job.optimizer]
        self.optimizer: Optimizer = optimizer([g for g in groups if g["params"]], weight_decay=0.0)
        folder = os.fspath(job.offload) if offload and job.offload is not None else None
        self._step = wherry.to_static(self._update, memory=memory, offload=folder)
        self._evaluation = wherry.to_static(self._held_out_loss, memory=memory, offload=folder)

    def _summed_loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        with wherry.autocast("cpu", enabled=self.job.precision == "bf16"):
            logits = self.model(inputs).flatten(0, 1)
            return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORE, reduction="sum")

    def checkpoint_bytes(self) -> int:
        """The size of the trained weights and the optimizer's state."""
        # Each of the two moments takes four bytes, or one and a share of its block's scale.
        moment = 4 if self.job.optimizer == "adamw" else 1.05
        return int((4 + 2 * moment) * sum(p.numel() for p in self.parameters))

    def _update(self, parts: list[Part], trained: int) -> tuple[Tensor, Tensor | None]:
        total = wherry.zeros(())
        for inputs, targets in parts:
            # Divide by the whole batch's tokens: a part's own count would weight them unequally.
            loss = self._summed_loss(inputs, targets) / float(trained)
            loss.backward()
            total = total + loss.detach()
        norm = self._clip() if self.job.clip else None
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total, norm

    def _clip(self) -> Tensor:
        return nn.utils.clip_grad_norm_(self.parameters, self.job.clip)

    def _parts(self, batch: Batch) -> list[Part]:
        return [_tensors(part) for part in batch.split(self.job.batch)]

    def _held_out_loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        with wherry.no_grad():
            return self._summed_loss(inputs, targets)

    def _configure(self, lr: float) -> None:
        self.model.train()
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        # Matrices only: decay would pull the norms' gains towards zero.
        self.optimizer.param_groups[0]["weight_decay"] = self.job.weight_decay

    def step(self, batch: Batch, lr: float) -> tuple[float, float | None]:
        """Takes one step. Returns the mean loss a trained token, and the gradient's norm."""
        self._configure(lr)
        loss, norm = self._step(self._parts(batch), max(1, batch.trained))
        return float(loss), None if norm is None else float(norm)

    def evaluate(self, batch: Batch) -> float:
        """The loss, summed over the batch's trained tokens."""
        self.model.eval()
        return float(self._evaluation(*_tensors(batch)))

    def plan_step(self, rows: int, width: int, lr: float) -> Plan:
        self._configure(lr)
        size = self.job.batch
        parts = [_blank(min(size, rows - first), width) for first in range(0, rows, size)]
        return self._step.plan(parts, rows * width)

    def plan_evaluation(self, rows: int, width: int) -> Plan:
        self.model.eval()
        return self._evaluation.plan(*_blank(rows, width))
