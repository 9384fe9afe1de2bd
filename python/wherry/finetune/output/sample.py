"""A few words from the trained model, if the budget has room to generate them."""

from __future__ import annotations

import wherry
from wherry.finetune.data import Dataset
from wherry.generation import generate
from wherry.models import LanguageModel
from wherry.tokenizer import Tokenizer

SAMPLE_TOKENS = 48
OPENING_TOKENS = 12
MAX_PROMPT_TOKENS = 256
WORKING_BYTES = 24 << 20


def _prompt(tokenizer: Tokenizer, dataset: Dataset, context: int) -> str:
    """An example up to its first answer, or the opening of a plain text."""
    ids, trained = next(iter(dataset.held_out if len(dataset.held_out) else dataset.train))
    given = 1 + int(trained[1:].argmax())
    room = min(MAX_PROMPT_TOKENS, context // 2)
    prompt = ids[: given if given > 1 else OPENING_TOKENS][-room:].tolist()
    start = tokenizer.start_ids
    return tokenizer.decode(prompt[len(start) :] if prompt[: len(start)] == start else prompt)


def sample(
    model: LanguageModel, tokenizer: Tokenizer, dataset: Dataset, budget: int, seed: int
) -> str | None:
    config = model.config
    # Generation runs eagerly, outside any plan, so its memory is bounded here. Keys and values
    # have half as much again to grow into.
    positions = MAX_PROMPT_TOKENS + SAMPLE_TOKENS
    cache = 3 * 4 * config.layers * config.kv_heads * config.head_dim * positions
    layer = 4 * 4 * config.inner * MAX_PROMPT_TOKENS
    if wherry.memory.resident() + cache + layer + WORKING_BYTES > budget:
        return None
    prompt = _prompt(tokenizer, dataset, config.context)
    pieces = generate(model, tokenizer, prompt, max_tokens=SAMPLE_TOKENS, seed=seed, raw=True)
    return prompt + "".join(pieces)
