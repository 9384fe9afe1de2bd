"""The model families. Each file here is one, and is named for the `model_type` in config.json."""

from __future__ import annotations

import importlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from wherry._io.files import read_json
from wherry.models.config import ModelConfig
from wherry.models.family import Family, TokenizerRules
from wherry.models.rope import check_rope
from wherry.models.settings import Settings, UnsupportedModelError

FAMILIES: dict[str, Family] = {
    path.stem: importlib.import_module(f"{__name__}.{path.stem}").FAMILY
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
}
_NAMES = {kind: name for name, family in FAMILIES.items() for kind in (name, *family.aliases)}
_EXPERTS = re.compile(r"(num|n)_(local_|routed_)?experts|enable_moe_block")


def _refuse_experts(raw: dict[str, Any], where: str) -> None:
    text = raw.get("text_config")
    for key, value in (raw | text if isinstance(text, dict) else raw).items():
        if _EXPERTS.fullmatch(key) and value and (value is True or value != 1):
            raise UnsupportedModelError(
                f"{where}: this is a mixture of experts ({key} is {value!r:.20}), and wherry "
                "trains dense models only. Use a dense model of the same family."
            )


def _read_labels(settings: Settings) -> tuple[str, ...]:
    count = settings.count("num_labels", 2, 1 << 20)
    names = settings.section("id2label").values or {str(i): f"LABEL_{i}" for i in range(count)}
    if names.keys() != {str(index) for index in range(len(names))}:
        settings.invalid("id2label", "names for the numbers from 0 on")
    return tuple(str(names[str(index)]) for index in range(len(names)))


def config_from(raw: dict[str, Any], where: str) -> ModelConfig:
    """Checks what a config.json holds, and refuses a model that wherry would compute wrongly."""
    _refuse_experts(raw, where)
    kind = raw.get("model_type")
    if not isinstance(kind, str) or kind not in _NAMES:
        raise UnsupportedModelError(
            f"{where}: unknown architecture: model_type is {kind!r:.80}, "
            f"and wherry supports {', '.join(_NAMES)}"
        )
    family, settings = FAMILIES[_NAMES[kind]], Settings(raw, where)
    for key in ("quantization_config", "quantization", "compression_config"):
        if raw.get(key):
            settings.unsupported(key, "the weights are quantized. Use the unquantized release.")
    names = settings.get("architectures", [])
    known = [name.lower() for name in family.architectures]
    if not isinstance(names, list) or any(str(name).lower() not in known for name in names):
        settings.unsupported("architectures", f"it knows {', '.join(family.architectures)}")
    text = settings.section("text_config") if isinstance(raw.get("text_config"), dict) else settings
    config = family.read(text)
    text.refuse_unknown()
    if text is not settings and settings.flag("tie_word_embeddings", False):
        config = replace(config, tied=True)
    if any(str(name).endswith("ForSequenceClassification") for name in names):
        head = replace(config.head, kind="classify", labels=_read_labels(settings))
        config = replace(config, head=head)
    for own in config.per_layer or [config.layer(0)]:
        if own.rope is not None:
            check_rope(own.rope, own.head_dim, where)
    return replace(config, family=_NAMES[kind], raw=raw)


def read_config(folder: str | os.PathLike[str]) -> ModelConfig:
    """Reads a folder's config.json, and refuses a model that wherry would compute wrongly."""
    path = Path(folder) / "config.json"
    if not path.exists():
        if (path.parent / "adapter_config.json").exists():
            raise FileNotFoundError(
                f"{folder} holds a LoRA adapter, not a model. Name its base or the merged model."
            )
        raise FileNotFoundError(f"{folder} is not a model folder: it has no config.json")
    return config_from(read_json(path), str(path))


def tokenizer_rules(model_type: str, named: str) -> TokenizerRules:
    """Those of the class that transformers takes for a folder that names the class `named`."""
    own = FAMILIES[_NAMES[model_type]].tokenizer if model_type in _NAMES else None
    # transformers overrules a folder by its model_type, and the aliases are not on that list.
    overrules = own is not None and own.applies == "always" and model_type in FAMILIES
    if own is not None and (overrules or (own.applies != "named" and not named)):
        return own
    name = named.removesuffix("Fast")
    known = (family.tokenizer for family in FAMILIES.values() if family.tokenizer)
    return next((rules for rules in known if rules.name == name), TokenizerRules(name))
