"""How fast this machine runs a job, from a few real steps of a slice of its model.

A probe of matrix products alone misses attention, dropout, narrow adapters, recording and the
disk, which together can take half of a step.
"""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

import wherry
from wherry._io.tensor_file import row_blocks
from wherry.finetune.budget import Cost, make_trainer
from wherry.finetune.data import IGNORE, Batch
from wherry.finetune.preparation import Prepared
from wherry.finetune.trainer import Trainer
from wherry.models import LanguageModel
from wherry.models.families import FAMILIES

SLICE_PARAMETERS = 16_000_000
SLICE_TOKENS = 2048
TIMED_STEPS = 3
# The arithmetic that takes as long as moving a byte. The slice has the model's proportions, so
# these only weigh the differences between plans.
FLOPS_A_MEMORY_BYTE = 8
FLOPS_A_DISK_BYTE = 50


def work(cost: Cost) -> float:
    return (
        cost.flops + FLOPS_A_MEMORY_BYTE * cost.bytes_moved + FLOPS_A_DISK_BYTE * cost.disk_traffic
    )


def _slice_trainer(ready: Prepared) -> Trainer:
    """A few layers, and the same share of the vocabulary, with random weights."""
    job, whole = ready.job, ready.model
    total, config = sum(p.numel() for p in whole.parameters()), whole.config
    layers = min(config.layers, max(1, config.layers * SLICE_PARAMETERS // total))
    vocab_size = -(-config.vocab_size * layers // config.layers)
    config = replace(config, layers=layers, vocab_size=vocab_size, padding_id=None)
    if whole.lora is not None:
        job = replace(job, lora_targets=[name.rpartition(".")[2] for name in whole.lora.targets])

    def build() -> LanguageModel:
        return FAMILIES[config.family].build(config, whole.lm_head.weight.dtype)

    trainer = make_trainer(job, build, ready.budget, ready.fit.on_disk)
    for parameter in trainer.model.parameters():
        for rows in row_blocks(parameter):
            rows.copy_(wherry.empty(rows.shape).uniform_(-0.05, 0.05))
    return trainer


def _typical_batch(ready: Prepared, vocab_size: int) -> Batch:
    """Real rows, since the head is skipped where the loss ignores them."""
    first = (ready.batches[step] for step in range(min(9, len(ready.batches))))
    by_size = sorted(first, key=lambda batch: batch.inputs.size)
    batch = by_size[len(by_size) // 2]
    batch = batch.split(max(1, SLICE_TOKENS // batch.inputs.shape[1]))[0]
    targets = np.where(batch.targets == IGNORE, IGNORE, batch.targets % vocab_size)
    return Batch(batch.inputs % vocab_size, targets, batch.sizes)


def measure(ready: Prepared) -> float:
    """The `work` that is done in a second."""
    random = wherry.get_rng_state()
    try:
        trainer = _slice_trainer(ready)
        batch = _typical_batch(ready, trainer.model.config.vocab_size)
        rows, width = batch.inputs.shape
        cost = Cost.of(trainer.plan_step(rows, width, ready.work.lr))
        times = []
        # One step more than is timed: the first also pays for touching its memory.
        for _ in range(1 + TIMED_STEPS):
            started = time.perf_counter()
            trainer.step(batch, 1e-5)
            times.append(time.perf_counter() - started)
        return work(cost) / sorted(times[1:])[TIMED_STEPS // 2]
    finally:
        wherry.set_rng_state(random)
