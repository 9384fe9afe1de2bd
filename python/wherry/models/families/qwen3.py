"""Qwen3: Llama with an RMS norm on each head's queries and keys."""

from __future__ import annotations

from dataclasses import replace

from wherry.models.base import Family
from wherry.models.config import ModelConfig
from wherry.models.families.llama import Llama
from wherry.models.families.qwen2 import read_qwen
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    bias = settings.flag("attention_bias", False)
    return replace(read_qwen(settings, head_dim=128), qk_norm=True, qkv_bias=bias, output_bias=bias)


FAMILY = Family(("Qwen3ForCausalLM", "Qwen3Model"), read, Llama)
