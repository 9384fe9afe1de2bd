"""A model's settings as GGUF metadata. What llama.cpp would compute differently is refused."""

import gguf

from wherry.models import ModelConfig
from wherry.models.gguf.names import description_of


def add_architecture(writer: gguf.GGUFWriter, config: ModelConfig) -> dict[str, list[float]]:
    """Returns the settings that llama.cpp takes as tensors."""
    tables = {}
    for key, value in description_of(config).metadata(config).items():
        if key.endswith(".weight"):
            tables[key] = value
        else:
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else None
            kind = kind or gguf.GGUFValueType.get_type(value)
            writer.add_key_value(f"{writer.arch}.{key}", value, kind)
    return tables


def exact_context(config: ModelConfig) -> int | None:
    """The most positions at which llama.cpp computes what was trained, if that is not all.

    It lacks some families' windows, and picks LongRoPE's frequencies by the size of its context.
    """
    context = description_of(config).metadata(config)["context_length"]
    context = min(context, (config.rope and config.rope.long_after) or context)
    return int(context) if context < config.context else None
