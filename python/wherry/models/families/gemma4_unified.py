"""Gemma 4's releases with no image encoder. Their text part has no embedding for each layer."""

from dataclasses import replace

from wherry.models.config import ModelConfig
from wherry.models.families import gemma4
from wherry.models.family import Family
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    settings.defaults(max_position_embeddings=262144, sliding_window=1024)
    settings.override(hidden_size_per_layer_input=0)
    return gemma4.read(settings)


_CLASSES = ("ForCausalLM", "ForConditionalGeneration", "TextModel", "Model")

FAMILY = Family(
    tuple("Gemma4Unified" + ending for ending in _CLASSES),
    read,
    gemma4.Gemma4,
    aliases=("gemma4_unified_text",),
    # Its GGUF files are read back as Gemma 4's.
    gguf=replace(gemma4.GGUF, settings=None),
)
