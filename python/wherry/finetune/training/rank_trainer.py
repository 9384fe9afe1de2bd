"""The training step of one rank among several."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from wherry import Tensor, distributed
from wherry.finetune.data import Batch
from wherry.finetune.job import Job
from wherry.finetune.trainer import Part, Trainer
from wherry.models import LanguageModel

if TYPE_CHECKING:
    from wherry.jit import Plan


def _own_rows(rows: int) -> int:
    return -(-rows // distributed.get_world_size())


def _own(batch: Batch) -> Batch:
    return batch.shard(distributed.get_rank(), distributed.get_world_size())


class RankTrainer(Trainer):
    """Takes whole batches, and computes its own rows of them.

    Each rank divides its loss by the whole batch's tokens, so gradients are summed, not averaged.
    """

    def __init__(self, model: LanguageModel, job: Job, memory: int, offload: bool) -> None:
        super().__init__(model, replace(job, batch=_own_rows(job.batch)), memory, offload)
        self.optimizer = self.sharded = distributed.ShardedOptimizer(self.optimizer, average=False)

    def _parts(self, batch: Batch) -> list[Part]:
        return super()._parts(_own(batch))

    def _clip(self) -> Tensor:
        return self.sharded.clip_grad_norm_(self.job.clip)

    def _update(self, parts: list[Part], trained: int) -> tuple[Tensor, Tensor | None]:
        loss, norm = super()._update(parts, trained)
        distributed.all_reduce(loss)
        return loss, norm

    def _held_out_loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        loss = super()._held_out_loss(inputs, targets)
        distributed.all_reduce(loss)
        return loss

    def evaluate(self, batch: Batch) -> float:
        return super().evaluate(_own(batch))

    def plan_step(self, rows: int, width: int, lr: float) -> Plan:
        return super().plan_step(_own_rows(rows), width, lr)

    def plan_evaluation(self, rows: int, width: int) -> Plan:
        return super().plan_evaluation(_own_rows(rows), width)
