"""Loads a model for generating, once its plan is known to fit the budget."""

from __future__ import annotations

import contextlib
import gc

import wherry
from wherry.generation.answering import Answerer
from wherry.generation.steps import Folder
from wherry.models.loading import load_weights, outline, settle
from wherry.models.lora import attach_lora
from wherry.models.source import Source

# The rest is left to other programs, and to the page cache.
_FREE_SHARE = 0.8


def _planned(
    source: Source, length: int, memory: int | str | None, offload: Folder | None, batch: int
) -> Answerer:
    with contextlib.nullcontext() if offload is None else wherry.disk(offload):
        model = outline(source, dtype="auto")
    if (lora := model.inherited) is not None:
        attach_lora(model, lora.rank, lora.alpha, lora.targets)
    answerer = Answerer(model.eval(), memory=memory, offload=offload, batch=batch)
    if memory is not None:
        answerer.reserve(length)
    return answerer


def open_answerer(
    source: Source,
    length: int,
    *,
    memory: int | str | None = None,
    offload: Folder | None = None,
    batch: int = 32,
) -> Answerer:
    """`length` is the most tokens of a prompt and its answer. A refusal comes before any loading.

    The weights stay on disk only if they do not fit in memory.
    """
    settle(source)
    if memory is None and offload is not None:
        memory = wherry.memory.resident() + int(_FREE_SHARE * wherry.memory.available())
    answerer = None
    try:
        answerer = _planned(source, length, memory, None, batch)
    except wherry.BudgetError:
        if offload is None:
            raise
    if answerer is None:
        gc.collect()
        answerer = _planned(source, length, memory, offload, batch)
    load_weights(answerer.model)
    return answerer
