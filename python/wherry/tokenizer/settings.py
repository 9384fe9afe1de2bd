"""What a model folder says about its tokenizer, apart from the vocabulary."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wherry.models.families import tokenizer_rules
from wherry.models.family import TokenizerRules

MORE_TEMPLATES = "additional_chat_templates/"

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
    rules: TokenizerRules
    """Those of the class that transformers would use; they decide the splitting."""
    config: dict[str, Any]
    special: dict[str, str]
    """The texts of `bos_token`, `eos_token` and the like."""
    templates: dict[str, str]
    generation: dict[str, Any]
    eos_ids: tuple[int, ...]

    @property
    def kind(self) -> str:
        return self.rules.name


def read_settings(files: Files) -> Settings:
    model = read_json(files, "config.json")
    config = read_json(files, "tokenizer_config.json")
    # transformers reads the older file only for a config that lists no tokens, and then it wins.
    if "added_tokens_decoder" not in config:
        config |= read_json(files, "special_tokens_map.json")
    generation = read_json(files, "generation_config.json")

    named = config.get("tokenizer_class") or model.get("tokenizer_class") or ""
    rules = tokenizer_rules(str(model.get("model_type")), str(named))

    special = {}
    for name, value in {**rules.tokens, **config}.items():
        text = value.get("content") if isinstance(value, dict) else value
        if name.endswith("_token") and isinstance(text, str):
            special[name] = text

    eos = generation.get("eos_token_id", model.get("eos_token_id"))
    eos_ids = tuple(i for i in (eos if isinstance(eos, list) else [eos]) if isinstance(i, int))
    return Settings(rules, config, special, _templates(files, config), generation, eos_ids)


def _templates(files: Files, config: dict[str, Any]) -> dict[str, str]:
    if "chat_template.jinja" in files:
        more = {Path(n).stem: read_text(files, n) for n in files if n.startswith(MORE_TEMPLATES)}
        return more | {"default": read_text(files, "chat_template.jinja")}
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
