"""The model families, by the `model_type` of their config.json."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from wherry._io.files import read_json
from wherry.models.config import ModelConfig
from wherry.models.families import gpt2, llama, qwen2, qwen3
from wherry.models.settings import Settings, UnsupportedModelError

FAMILIES = {
    "gpt2": gpt2.FAMILY,
    "llama": llama.FAMILY,
    "qwen2": qwen2.FAMILY,
    "qwen3": qwen3.FAMILY,
}


def read_config(folder: str | os.PathLike[str]) -> ModelConfig:
    """Reads a folder's config.json, and refuses a model that wherry would compute wrongly."""
    path = Path(folder) / "config.json"
    if not path.exists():
        if (path.parent / "adapter_config.json").exists():
            raise FileNotFoundError(
                f"{folder} holds a LoRA adapter, not a model. Name its base or the merged model."
            )
        raise FileNotFoundError(f"{folder} is not a model folder: it has no config.json")
    raw = read_json(path)
    settings = Settings(raw, str(path))
    kind = raw.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise UnsupportedModelError(
            f"{path}: unknown architecture: model_type is {kind!r}, "
            f"and wherry supports {', '.join(FAMILIES)}"
        )
    family = FAMILIES[kind]
    for key in ("quantization_config", "quantization", "compression_config"):
        if raw.get(key):
            settings.unsupported(key, "the weights are quantized. Use the unquantized release.")
    names = settings.get("architectures", [])
    known = [name.lower() for name in family.architectures]
    if not isinstance(names, list) or any(str(name).lower() not in known for name in names):
        settings.unsupported("architectures", f"it trains {family.architectures[0]}")
    config = family.read(settings)
    settings.refuse_unknown()
    return replace(config, family=kind, raw=raw)
