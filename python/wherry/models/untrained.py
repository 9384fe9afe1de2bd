"""Finds the tokens that a model cannot learn to write while its head is frozen."""

from __future__ import annotations

from collections.abc import Iterable

import wherry
from wherry.models.loading import outline
from wherry.models.matching import HEAD, stored_names
from wherry.models.source import Source

# Of the typical distance between two rows. SmolLM2's <|im_end|> lies 0.014 from its nearest row in
# the base model, and over 0.1 once it has been tuned to chat.
_ALIKE = 0.05


def untrained_rows(source: Source, tokens: Iterable[int]) -> list[int]:
    """Those of `tokens` whose row in the head is nearly that of another token, or nearly zero.

    Tokens that pretraining never saw all got the same updates, so no hidden state picks one out.
    """
    config = source.config
    tokens = sorted(token for token in set(tokens) if 0 <= token < config.vocab_size)
    if not tokens:
        return []
    with source.open() as weights, wherry.no_grad():
        model = outline(source, dtype="auto", head="generate")
        names = stored_names(model)
        name = names.get(HEAD) or names[f"{model.prefix}.{model.embedding_name}.weight"]
        found, first = [], 0
        total, squares = wherry.zeros(config.width), 0.0
        for block in weights.chunks(name):
            block = block.float()
            found += [block[t - first].clone() for t in tokens if 0 <= t - first < len(block)]
            total, squares = total + block.sum(0), squares + float(block.square().sum())
            first += len(block)
        limit = _ALIKE**2 * 2 * (squares / first - float((total / first).square().sum()))
        alike = [int(float(row.square().sum()) <= limit) for row in found]
        for block in weights.chunks(name):
            for index, row in enumerate(found):
                alike[index] += int(((block.float() - row).square().sum(1) <= limit).sum())
    # Each row is like itself.
    return [token for token, count in zip(tokens, alike, strict=True) if count > 1]
