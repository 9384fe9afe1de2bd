"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values."""

from __future__ import annotations

from dataclasses import replace

from wherry.models.base import Family
from wherry.models.config import ModelConfig
from wherry.models.families.llama import Llama, read_decoder
from wherry.models.settings import Settings


def read_qwen(settings: Settings, head_dim: int | None = None) -> ModelConfig:
    config = read_decoder(
        settings, vocab_size=151936, inner=22016, context=32768, head_dim=head_dim
    )
    # Released configs name a window, and switch it off.
    settings.ignore("sliding_window")
    first_windowed = settings.get("max_window_layers", 28)
    has_window = settings.values.get("sliding_window", 4096) is not None
    reached = not isinstance(first_windowed, int) or first_windowed < config.layers
    if settings.flag("use_sliding_window", False) and has_window and reached:
        settings.unsupported("use_sliding_window", "every layer must have full attention")
    return config


def read(settings: Settings) -> ModelConfig:
    # Some tools write this key, but the architecture has the biases whatever it says.
    settings.ignore("attention_bias")
    return replace(read_qwen(settings), qkv_bias=True)


FAMILY = Family(("Qwen2ForCausalLM", "Qwen2Model"), read, Llama)
