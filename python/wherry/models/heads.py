"""Which head a model gets, and the files in which sentence-transformers keeps its pooling."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from wherry._io.files import MAX_JSON_BYTES, parse_json_object, read_json, regular_size, write_json
from wherry.models.config import Head, HeadKind, ModelConfig
from wherry.models.families import FAMILIES
from wherry.models.settings import Settings, UnsupportedModelError

_MODULES, _POOLING, _LENGTH = "modules.json", "1_Pooling/config.json", "sentence_bert_config.json"
# A pooling, with its name in sentence-transformers' `pooling_mode` and in its older flags.
_POOLINGS: dict[Literal["first", "last", "mean"], tuple[str, str]] = {
    "first": ("cls", "pooling_mode_cls_token"),
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "last": ("lasttoken", "pooling_mode_lasttoken"),
}


def _module_kinds(path: Path) -> list[str]:
    if regular_size(path) > MAX_JSON_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_JSON_BYTES >> 20} MiB")
    modules = parse_json_object(b'{"modules": %s}' % path.read_bytes(), str(path))["modules"]
    if not isinstance(modules, list) or not all(isinstance(item, dict) for item in modules):
        raise ValueError(f"{path} must hold a list of modules")
    return [str(item.get("type")).rpartition(".")[2] for item in modules]


def _embedder(folder: Path, causal: bool) -> Head:
    if not (folder / _MODULES).exists():
        return Head("embed", pooling="last" if causal else "mean")
    kinds = _module_kinds(folder / _MODULES)
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise UnsupportedModelError(
            f"{folder / _MODULES} lists {json.dumps(kinds):.200}, and wherry embeds with a "
            "Transformer, a Pooling and perhaps a Normalize"
        )
    settings = read_json(folder / _POOLING)
    flags = [key for key, value in settings.items() if key.startswith("pooling_mode_") and value]
    asked = settings.get("pooling_mode") or flags or "mean"
    pooling = next((p for p, (name, flag) in _POOLINGS.items() if asked in (name, [flag])), None)
    if pooling is None:
        raise UnsupportedModelError(
            f"{folder / _POOLING} pools by {asked!r:.200}, and wherry by cls, mean or lasttoken"
        )
    path = folder / _LENGTH
    lengths = Settings(read_json(path) if path.exists() else {}, str(path))
    if "message" in lengths.section("modality_config").values:
        lengths.unsupported("modality_config", "it embeds a text as it is, with no chat template")
    length = lengths.get("max_seq_length") and lengths.count("max_seq_length", 1)
    return Head("embed", pooling=pooling, normalize=len(kinds) == 3, max_length=length or None)


def write_pooling(config: ModelConfig, folder: Path) -> None:
    """In the oldest form that sentence-transformers reads, so that every version does."""
    head = config.head
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
        if head.normalize or kind != "Normalize"
    ]
    flags: dict[str, Any] = {flag: p == head.pooling for p, (_, flag) in _POOLINGS.items()}
    (folder / _POOLING).parent.mkdir(exist_ok=True)
    write_json(folder / _MODULES, modules)
    write_json(folder / _POOLING, {"word_embedding_dimension": config.width, **flags})
    write_json(folder / _LENGTH, {"max_seq_length": head.max_length or config.context})


def architecture(config: ModelConfig, kind: HeadKind) -> str | None:
    """The class of `transformers` for this model with such a head, if it has one."""
    generators = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    endings = {"generate": generators, "classify": ("ForSequenceClassification",)}
    names = [
        name
        for name in FAMILIES[config.family].architectures
        if name.endswith(endings.get(kind, "Model"))
        and (kind == "generate" or not name.endswith(generators))
    ]
    return names[-1 if config.multimodal else 0] if names else None


def with_head(
    config: ModelConfig, folder: Path, kind: HeadKind | None, labels: Sequence[str] | None
) -> ModelConfig:
    """`config` with the head that was asked for. The default is the one that `folder` holds."""
    own = config.head
    if kind is None:
        kind = "classify" if labels else own.kind
        kind = "embed" if kind == "generate" and (folder / _MODULES).exists() else kind
    if kind not in ("generate", "classify", "embed"):
        raise ValueError(f'head must be "generate", "classify" or "embed", not {kind!r}')
    causal = architecture(config, "generate") is not None
    if kind == "generate" and not causal:
        raise UnsupportedModelError(
            f"a {config.family} model is an encoder: it classifies and embeds, and writes no text. "
            "Use --task classify or --task embed, or another model."
        )
    if architecture(config, kind) is None:
        raise UnsupportedModelError(
            f"transformers has no {config.family} model that can {kind}, so nothing else could "
            "load the result. Use a model of another family."
        )
    if kind != "classify":
        return replace(config, head=_embedder(folder, causal) if kind == "embed" else Head())
    names = own.labels if labels is None else tuple(labels)
    if not names or len(set(names)) != len(names) or not all(isinstance(n, str) for n in names):
        raise ValueError(f"a classifier needs labels, each with its own name, not {names!r:.200}")
    return replace(config, head=Head("classify", names, own.pooling))
