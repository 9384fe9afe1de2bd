"""SmolLM3: Llama with some layers that have no rotation."""

from __future__ import annotations

from functools import partial

from wherry.models.config import ModelConfig
from wherry.models.decoder import FULL, SLIDING, DecoderModel, read_decoder, read_window
from wherry.models.families.llama import read_biases
from wherry.models.family import Family
from wherry.models.gguf_form.decoders import (
    decoder_metadata,
    decoder_settings,
    interleaved,
    refuse_biases,
)
from wherry.models.gguf_form.description import Gguf, Metadata, refuse
from wherry.models.rope import read_rope
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(
        hidden_size=2048,
        num_hidden_layers=36,
        num_attention_heads=16,
        num_key_value_heads=4,
        tie_word_embeddings=True,
        pad_token_id=128004,
    )
    settings.ignore("max_window_layers")
    config = read_decoder(
        settings,
        vocab_size=128256,
        inner=11008,
        context=32768,
        rope=partial(read_rope, theta=2e6),
        layer_types=(FULL, SLIDING),
    )
    interval = settings.count("no_rope_layer_interval", 4)
    # Despite its name, the list has a 1 for each layer that does rotate.
    usual = [int((index + 1) % interval != 0) for index in range(config.layers)]
    rotates = settings.each_layer("no_rope_layers", usual, (0, 1))
    slides = settings.flag("use_sliding_window", False)
    usual_types = [SLIDING if slides and not flag else FULL for flag in rotates]
    types = settings.each_layer("layer_types", usual_types, (FULL, SLIDING))
    window = read_window(settings)
    return read_biases(settings, config).with_layers(
        rope=[config.rope if flag else None for flag in rotates],
        window=[window if kind == SLIDING else None for kind in types],
    )


def to_gguf(config: ModelConfig) -> Metadata:
    unturned = [own.rope is None for own in config.per_layer]
    fourth = [index % 4 == 3 for index in range(config.layers)]
    refuse(config, {"its choice of layers without rotation": unturned != fourth})
    refuse_biases(config)
    return decoder_metadata(config)


GGUF = Gguf("smollm3", to_gguf, decoder_settings, interleaved)
FAMILY = Family(
    ("SmolLM3ForCausalLM", "SmolLM3Model", "SmolLM3ForSequenceClassification"),
    read,
    DecoderModel,
    gguf=GGUF,
)
