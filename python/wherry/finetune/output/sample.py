"""A few words from the trained model."""

from __future__ import annotations

from wherry.finetune.data import Dataset
from wherry.generation import generate
from wherry.models import LanguageModel
from wherry.tokenizer import Tokenizer

SAMPLE_TOKENS = 48
OPENING_TOKENS = 12
SHOWN_PROMPT_CHARS = 240


def _prompt(tokenizer: Tokenizer, dataset: Dataset) -> str:
    """An example up to its first answer, or the opening of a plain text."""
    ids, trained = next(iter(dataset.held_out if len(dataset.held_out) else dataset.train))
    given = 1 + int(trained[1:].argmax())
    prompt = ids[: given if given > 1 else min(OPENING_TOKENS, len(ids) - 1)].tolist()
    start = tokenizer.start_ids
    return tokenizer.decode(prompt[len(start) :] if prompt[: len(start)] == start else prompt)


def sample(
    model: LanguageModel, tokenizer: Tokenizer, dataset: Dataset, budget: int, seed: int
) -> str:
    """The end of a prompt, and what the model makes of the whole."""
    prompt = _prompt(tokenizer, dataset)
    text = "".join(
        generate(
            model, tokenizer, prompt, max_tokens=SAMPLE_TOKENS, seed=seed, raw=True, memory=budget
        )
    )
    if len(prompt) > SHOWN_PROMPT_CHARS:
        prompt = "..." + prompt[-SHOWN_PROMPT_CHARS:]
    return prompt + text
