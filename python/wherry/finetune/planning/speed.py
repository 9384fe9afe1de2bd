"""How fast this machine runs a job, from a few real steps of a slice of its model.

A probe of matrix products alone misses attention, dropout, narrow adapters, recording and the
disk, which together can take half of a step.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import wherry
from wherry import Tensor
from wherry.finetune.data import IGNORE, Batches, Trees, TreeStep
from wherry.finetune.data.shapes import cost
from wherry.finetune.tasks.sft import Sft
from wherry.models import LanguageModel, Tree
from wherry.models.loading import randomize, scaled_down, source_of
from wherry.models.lora import attach_lora

SLICE_PARAMETERS = 16_000_000
SLICE_TOKENS = 2048
TIMED_STEPS = 3


class Probe(Sft):
    """Stands in for any task, on a model that has only part of the vocabulary."""

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        size, (index, targets) = model.config.vocab_size, inputs
        tree = tree._replace(tokens=tree.tokens % size)
        if model.config.head.kind != "generate":
            return model.hidden_at(tree).square().mean()
        # Real targets, since the head is skipped where the loss ignores them.
        return super().loss(
            model, tree, index, wherry.where(targets == IGNORE, targets, targets % size)
        )


def slice_of(whole: LanguageModel) -> LanguageModel:
    """A few layers, and the same share of the vocabulary."""
    config, entries = whole.config, source_of(whole).entries.values()
    total = sum(math.prod(entry.shape) for entry in entries)
    layers = min(config.layers, max(1, config.layers * SLICE_PARAMETERS // total))
    # A model with several kinds of layer needs one of each.
    kinds = [config.layer(index).attends for index in range(config.layers)]
    layers = max(layers, *(kinds.index(kind) + 1 for kind in kinds))
    model = scaled_down(whole, layers, -(-config.vocab_size * layers // config.layers))
    if lora := whole.lora:
        present = {name.rpartition(".")[2] for name in model.matrices()}
        targets = present & {name.rpartition(".")[2] for name in lora.targets}
        attach_lora(model, lora.rank, lora.alpha, sorted(targets))
    return model


def typical_step(trees: Trees, share: bool) -> TreeStep:
    """One part of a middling size, with fewer examples if it would be long."""
    split = trees.batches.split
    rows = max(1, min(trees.rows, SLICE_TOKENS * len(split) // split.tokens))
    few = Trees(Batches(split, rows, seed=0), 9, share=share)
    return sorted(few, key=lambda step: cost(step.parts[0].shape))[len(few) // 2]


def seconds_a_step(model: LanguageModel, step: Callable[[], object]) -> float:
    """Gives the model random weights, and times `step`."""
    random = wherry.get_rng_state()
    try:
        randomize(model)
        times = []
        # One step more than is timed: the first also pays for touching its memory.
        for _ in range(1 + TIMED_STEPS):
            started = time.perf_counter()
            step()
            times.append(time.perf_counter() - started)
        return sorted(times[1:])[TIMED_STEPS // 2]
    finally:
        wherry.set_rng_state(random)
