"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from wherry.models.config import ModelConfig
from wherry.models.decoder import DecoderModel, read_decoder
from wherry.models.family import Family, TokenizerRules
from wherry.models.gguf_form.decoders import decoder_metadata, decoder_settings, refuse_odd_heads
from wherry.models.gguf_form.description import Gguf, Metadata
from wherry.models.settings import Settings

SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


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


def split_text(pattern: str, backend: Any, config: Mapping[str, Any], byte_level: bool) -> None:
    from tokenizers import Regex, normalizers, pre_tokenizers

    if byte_level:
        space = bool(config.get("add_prefix_space"))
        backend.normalizer = normalizers.NFC()
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(pattern), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=space, use_regex=False),
            ]
        )
        backend.model.ignore_merges = False


def to_gguf(config: ModelConfig) -> Metadata:
    refuse_odd_heads(config)
    return decoder_metadata(config)


GGUF = Gguf("qwen2", to_gguf, decoder_settings)
_TOKENS = dict.fromkeys(("eos_token", "pad_token", "unk_token"), "<|endoftext|>")
TOKENIZER = TokenizerRules("Qwen2Tokenizer", "always", _TOKENS, partial(split_text, SPLIT))

FAMILY = Family(
    ("Qwen2ForCausalLM", "Qwen2Model", "Qwen2ForSequenceClassification"),
    read,
    DecoderModel,
    tokenizer=TOKENIZER,
    gguf=GGUF,
)
