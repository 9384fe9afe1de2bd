"""Mistral: Llama with a sliding window, in every layer unless `layer_types` says which."""

from __future__ import annotations

from wherry.models.config import ModelConfig
from wherry.models.decoder import FULL, SLIDING, DecoderModel, read_decoder, read_window
from wherry.models.families import llama
from wherry.models.family import AS_SAVED, Family
from wherry.models.gguf_form.decoders import interleaved
from wherry.models.gguf_form.description import Gguf
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(num_key_value_heads=8, sliding_window=4096)
    kinds = (FULL, SLIDING)
    config = read_decoder(
        settings, vocab_size=32000, inner=14336, context=131072, layer_types=kinds
    )
    types = settings.each_layer("layer_types", [SLIDING] * config.layers, kinds)
    window = read_window(settings)
    return config.with_layers(window=[window if kind == SLIDING else None for kind in types])


# To llama.cpp it is a Llama, and it is read back as one.
GGUF = Gguf("llama", llama.to_gguf, None, interleaved)
FAMILY = Family(
    ("MistralForCausalLM", "MistralModel", "MistralForSequenceClassification"),
    read,
    DecoderModel,
    tokenizer=AS_SAVED,
    gguf=GGUF,
)
