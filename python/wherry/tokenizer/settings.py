"""What a model folder says about its tokenizer, apart from the vocabulary."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
)

_END = "<|endoftext|>"
_CLASS_TOKENS = {
    "GPT2Tokenizer": {"bos_token": _END, "eos_token": _END, "unk_token": _END},
    "Qwen2Tokenizer": {"eos_token": _END, "pad_token": _END, "unk_token": _END},
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}
_FAMILY_CLASS = {"gpt2": "GPT2Tokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer"}

Files = Mapping[str, Path | str]
"""A folder's files by name: a path, or the text itself."""


def read_text(files: Files, name: str) -> str:
    source = files[name]
    try:
        return source if isinstance(source, str) else source.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text") from None


def read_json(files: Files, name: str) -> dict[str, Any]:
    """The JSON object in a file, or an empty one if there is no such file."""
    if name not in files:
        return {}
    try:
        value = json.loads(read_text(files, name))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{files[name]} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError(f"{files[name]} should hold a JSON object")
    return value


@dataclasses.dataclass(frozen=True)
class Settings:
    kind: str
    """The class that transformers would use, such as "LlamaTokenizer"; it decides the splitting."""
    config: dict[str, Any]
    special: dict[str, str]
    """The texts of `bos_token`, `eos_token` and the like."""
    templates: dict[str, str]
    generation: dict[str, Any]
    eos_ids: tuple[int, ...]


def read_settings(files: Files) -> Settings:
    model = read_json(files, "config.json")
    config = read_json(files, "special_tokens_map.json") | read_json(files, "tokenizer_config.json")
    generation = read_json(files, "generation_config.json")

    family = str(model.get("model_type"))
    declared = config.get("tokenizer_class") or model.get("tokenizer_class")
    # transformers distrusts the class that Qwen2 repositories declare.
    kind = str(declared) if declared and family != "qwen2" else _FAMILY_CLASS.get(family, "")
    kind = kind.removesuffix("Fast")

    special = {}
    for name, value in (_CLASS_TOKENS.get(kind, {}) | config).items():
        text = value.get("content") if isinstance(value, dict) else value
        if name.endswith("_token") and isinstance(text, str):
            special[name] = text

    eos = generation.get("eos_token_id", model.get("eos_token_id"))
    eos_ids = tuple(i for i in (eos if isinstance(eos, list) else [eos]) if isinstance(i, int))
    return Settings(kind, config, special, _templates(files, config), generation, eos_ids)


def _templates(files: Files, config: dict[str, Any]) -> dict[str, str]:
    if "chat_template.jinja" in files:
        return {"default": read_text(files, "chat_template.jinja")}
    value = config.get("chat_template") or read_json(files, "chat_template.json").get(
        "chat_template"
    )
    if not value:
        return {}
    if isinstance(value, str):
        return {"default": value}
    try:
        named = {str(item["name"]): str(item["template"]) for item in value}
        return named | {"default": named["default"]}
    except (KeyError, TypeError):
        raise ValueError("tokenizer_config.json: chat_template has no default template") from None
