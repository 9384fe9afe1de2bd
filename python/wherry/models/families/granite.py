"""Granite: Llama with multipliers on the embedding, the scores, the residuals and the logits."""

from __future__ import annotations

from dataclasses import replace

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel
from wherry.models.families import llama
from wherry.models.family import AS_SAVED, Family
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    return replace(
        llama.read(settings),
        embedding_scale=settings.number("embedding_multiplier", 1.0),
        attention_scale=settings.number("attention_multiplier", 1.0),
        residual_scale=settings.number("residual_multiplier", 1.0),
        logit_scale=1 / settings.number("logits_scaling", 1.0),
    )


FAMILY = Family(("GraniteForCausalLM", "GraniteModel"), read, DecoderModel, tokenizer=AS_SAVED)
