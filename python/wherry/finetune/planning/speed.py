"""How fast this machine runs a job, from a few real steps of a slice of its model.

A probe of matrix products alone misses attention, dropout, narrow adapters, recording and the
disk, which together can take half of a step.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import wherry
from wherry._io.tensor_file import row_blocks
from wherry.finetune.data import IGNORE, Batch, Batches
from wherry.finetune.planning.budget import Cost, Workload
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


def mean_work(workload: Workload) -> float:
    total = sum(count * work(workload.costs[width]) for width, count in workload.widths.items())
    return total / max(1, workload.widths.total())


def slice_of(whole: LanguageModel) -> LanguageModel:
    """A few layers, and the same share of the vocabulary."""
    total, config = sum(p.numel() for p in whole.parameters()), whole.config
    layers = min(config.layers, max(1, config.layers * SLICE_PARAMETERS // total))
    vocab_size = -(-config.vocab_size * layers // config.layers)
    config = replace(config, layers=layers, vocab_size=vocab_size, padding_id=None)
    return FAMILIES[config.family].build(config, whole.lm_head.weight.dtype)


def typical_batch(batches: Batches, vocab_size: int) -> Batch:
    """Real rows, since the head is skipped where the loss ignores them."""
    first = (batches[step] for step in range(min(9, len(batches))))
    by_size = sorted(first, key=lambda batch: batch.inputs.size)
    batch = by_size[len(by_size) // 2]
    batch = batch.split(max(1, SLICE_TOKENS // batch.inputs.shape[1]))[0]
    targets = np.where(batch.targets == IGNORE, IGNORE, batch.targets % vocab_size)
    return Batch(batch.inputs % vocab_size, targets, batch.sizes)


def seconds_a_step(model: LanguageModel, step: Callable[[], object]) -> float:
    """Gives the model random weights, and times `step`."""
    random = wherry.get_rng_state()
    try:
        for parameter in model.parameters():
            for rows in row_blocks(parameter):
                rows.copy_(wherry.empty(rows.shape).uniform_(-0.05, 0.05))
        times = []
        # One step more than is timed: the first also pays for touching its memory.
        for _ in range(1 + TIMED_STEPS):
            started = time.perf_counter()
            step()
            times.append(time.perf_counter() - started)
        return sorted(times[1:])[TIMED_STEPS // 2]
    finally:
        wherry.set_rng_state(random)
