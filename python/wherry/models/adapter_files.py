"""The folder format in which PEFT keeps an adapter."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wherry
from wherry import Tensor
from wherry._io.files import read_json, write_json
from wherry._io.tensor_file import Outgoing, TensorFile, write_tensors
from wherry.models.base import LanguageModel, StoredLora
from wherry.models.config import HeadKind
from wherry.models.layers import Matrix, Table
from wherry.models.matching import TEXT_PARTS
from wherry.models.settings import Settings

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
#: What PEFT's files have no place for.
NOTES = "wherry_adapter.json"
VERSION = 1

#: PEFT holds a trained row's value, where a layer holds its change.
ROWS = "token_adapter.trainable_tokens_delta"
#: PEFT saves a copy of the frozen embedding beside its adapter.
BASE_COPY = "base_layer.weight"
_OUTER = "base_model.model."
_TASKS: dict[HeadKind, str] = {
    "generate": "CAUSAL_LM",
    "classify": "SEQ_CLS",
    "embed": "FEATURE_EXTRACTION",
}
# PEFT's settings that make an adapter more than W + scale * B A.
_VARIANTS = (
    "use_dora",
    "use_qalora",
    "lora_bias",
    "layer_replication",
    "target_parameters",
    "alora_invocation_tokens",
    "ensure_weight_tying",
)


@dataclass(frozen=True)
class Notes:
    """How the base must be loaded for an adapter."""

    head: HeadKind | None = None
    labels: tuple[str, ...] | None = None
    quantize: str | None = None


def read_notes(folder: Path | None) -> Notes:
    if folder is None:
        return Notes()
    task = read_json(folder / CONFIG).get("task_type")
    head = next((kind for kind, name in _TASKS.items() if name == task), None)
    if not (folder / NOTES).exists():
        if head != "classify":
            return Notes(head)
        with TensorFile(folder / WEIGHTS) as file:
            sizes = [e.shape[0] for n, e in file.entries.items() if ".lora_" not in n and e.shape]
        return Notes(head, tuple(f"LABEL_{i}" for i in range(min(sizes, default=0))) or None)
    notes = Settings(read_json(folder / NOTES), str(folder / NOTES))
    if notes.get("version") != VERSION:
        notes.unsupported("version", f"it reads version {VERSION}")
    if not isinstance(notes.get("labels", []), list):
        notes.invalid("labels", "a list")
    return Notes(head, tuple(notes.get("labels", [])) or None, notes.get("quantize"))


def factor_names(layer: Matrix) -> tuple[str, str]:
    if isinstance(layer, Table):
        return "lora_embedding_A", "lora_embedding_B"
    return "lora_A.weight", "lora_B.weight"


def _outer_name(model: LanguageModel, name: str) -> str:
    """A name as it is in the class of `transformers` that PEFT will wrap."""
    own = model.prefix + "."
    if not name.startswith(own):
        return name
    start = TEXT_PARTS[0] if model.config.multimodal and model.wraps_text_part else own
    return (start.removeprefix(own) if model.config.head.kind == "embed" else start) + name[
        len(own) :
    ]


def _own_name(model: LanguageModel, stored: str) -> str:
    name, own = stored.removeprefix(_OUTER), model.prefix + "."
    if name.startswith(("lm_head.", "language_model.lm_head.")) or model.in_classifier(name):
        return name.removeprefix("language_model.")
    start = next(start for start in (*TEXT_PARTS, own, "") if name.startswith(start))
    return own + name.removeprefix(start)


def adapter_tensors(model: LanguageModel) -> dict[str, Tensor]:
    """What was trained, under the names that PEFT saves it by. Rows are given as their change."""
    tensors: dict[str, Tensor] = {}
    replaced = model.lora.replaced if model.lora else ()
    for name, parameter in model.named_parameters():
        owner, _, kind = name.rpartition(".")
        layer = model.get_submodule(owner)
        if kind.startswith("lora_") and isinstance(layer, Matrix):
            a, b = factor_names(layer)
            name = owner + "." + {"lora_A": a, "lora_B": b, "lora_rows": ROWS}[kind]
        elif not model.in_classifier(name) and name not in replaced:
            continue
        tensors[_OUTER + _outer_name(model, name)] = parameter
    return tensors


def save_adapter(model: LanguageModel, folder: str | os.PathLike[str]) -> None:
    """Writes the adapters alone, for `peft.PeftModel.from_pretrained` or `load_adapter`."""
    lora, head = model.lora, model.config.head
    if lora is None:
        raise ValueError("LoRA: the model has no adapters")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tensors, layers = adapter_tensors(model), model.matrices()
    adapted = [name for name, layer in layers.items() if layer.lora_A is not None]
    # The ending of a name would also select the layers of an image encoder, or of a classifier.
    ambiguous = model.config.multimodal or head.kind != "generate" or lora.replaced
    settings: dict[str, Any] = {
        "peft_type": "LORA",
        "task_type": _TASKS[head.kind],
        "base_model_name_or_path": getattr(model.source, "name", None),
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": 0.0,
        "target_modules": [_outer_name(model, n) for n in adapted] if ambiguous else lora.targets,
        "fan_in_fan_out": any(
            layers[name].transposed and not isinstance(layers[name], Table) for name in adapted
        ),
        "bias": "none",
        "inference_mode": True,
    }
    whole = {_outer_name(model, name).rpartition(".")[0] for name in lora.replaced}
    if whole := whole | {*(model.classifier_names if head.kind == "classify" else ())}:
        settings["modules_to_save"] = sorted(whole)
    if lora.rows:
        name = _outer_name(model, lora.rows_of)
        settings["trainable_token_indices"] = {name: lora.rows}
        key = f"{_OUTER}{name}.{ROWS}"
        with wherry.no_grad():
            tensors[key] = layers[lora.rows_of].pretrained_rows(lora.rows) + tensors[key]
    write_tensors(folder / WEIGHTS, {name: Outgoing.of(t) for name, t in tensors.items()})
    write_json(folder / CONFIG, settings)
    write_json(
        folder / NOTES, {"version": VERSION, "labels": head.labels, "quantize": model.quantize}
    )


def _read_settings(folder: Path) -> Settings:
    settings = Settings(read_json(folder / CONFIG), str(folder / CONFIG))
    settings.choice("peft_type", "LORA", ["LORA"])
    settings.choice("bias", "none", ["none"])
    for key in _VARIANTS:
        if settings.get(key):
            settings.unsupported(key, "it reads plain LoRA only")
    plain = (True, False, "gaussian", "eva", "orthogonal")
    if settings.get("init_lora_weights", True) not in plain:
        settings.unsupported("init_lora_weights", "that method changes the base model's weights")
    return settings


def _read_rows(settings: Settings, vocab_size: int) -> tuple[int, ...]:
    rows = settings.get("trainable_token_indices", [])
    if isinstance(rows, dict) and len(rows) == 1:
        (rows,) = rows.values()
    if not isinstance(rows, list) or any(
        type(i) is not int or not 0 <= i < vocab_size for i in rows
    ):
        settings.unsupported("trainable_token_indices", "it takes tokens of one layer")
    return tuple(rows)


def _scale(settings: Settings, stored: str, rank: int) -> float:
    """That of the layer which has the tensor `stored`."""
    layer = stored.removeprefix(_OUTER).partition(".lora_")[0]
    patterns = settings.section("alpha_pattern")
    try:
        key = next((k for k in patterns.values if re.fullmatch(rf"(.*\.)?({k})", layer)), None)
    except re.error:
        settings.invalid("alpha_pattern", "an object whose keys are regular expressions")
    alpha = settings.number("lora_alpha", 8) if key is None else patterns.number(key)
    return alpha / (math.sqrt(rank) if settings.flag("use_rslora", False) else rank)


def _own_names(model: LanguageModel, folder: Path, stored: Iterable[str]) -> dict[str, str]:
    """The file's name for each of the model's. A head that is not the model's is left behind."""
    names = {_own_name(model, name): name for name in stored}
    if read_notes(folder).labels != (model.config.head.labels or None):
        names = {own: name for own, name in names.items() if not model.in_classifier(own)}
    if model.config.head.kind != "generate":
        names = {own: name for own, name in names.items() if not own.startswith("lm_head.")}
    return names


def read_adapter(model: LanguageModel, folder: Path) -> StoredLora:
    """An adapter's settings, checked against the model and the header of its weights."""
    settings, path = _read_settings(folder), folder / WEIGHTS
    with TensorFile(path) as file:
        names = _own_names(model, folder, file.entries)
        found = {name: file.entries[stored].shape for name, stored in names.items()}
    # The tensors say which layers are adapted and at which rank, whatever pattern chose them.
    targets = sorted({name.partition(".lora_")[0] for name in names if ".lora_" in name})
    rows_of = next((name[: -len(ROWS) - 1] for name in names if name.endswith(ROWS)), "")
    rows = _read_rows(settings, model.config.vocab_size) if rows_of else ()
    expected = {f"{rows_of}.{ROWS}": (len(rows), model.config.width)} if rows else {}
    whole = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    whole |= {f"{name}.weight": layer.shape for name, layer in model.matrices().items()}
    copies, ranks, scales = {}, {}, {}
    for name, layer in model.matrices([*targets, rows_of] if rows else targets).items():
        copies[f"{name}.{BASE_COPY}"] = copies[f"{name}.token_adapter.{BASE_COPY}"] = layer.shape
        a, b = (f"{name}.{part}" for part in factor_names(layer))
        if name in targets:
            ranks[name] = rank = max(found.get(a, ())[:1] + (1,))
            scales[name] = _scale(settings, names.get(a, a), rank)
            expected[a], expected[b] = (rank, layer.in_features), (layer.out_features, rank)
    allowed = whole | copies | expected
    if odd := [name for name in (*found, *expected) if found.get(name) != allowed.get(name)]:
        has, needs = (f"{list(s[odd[0]])}" if odd[0] in s else "none" for s in (found, allowed))
        raise ValueError(
            f"LoRA: {path} does not fit this model: for {odd[0]!r:.200} it has {has}, and the "
            f"model takes {needs}. Name the base that it was trained on."
        )
    if not ranks:
        raise ValueError(f"LoRA: {path} does not fit this model: it adapts no layer")
    ends = {"lm_head", f"{model.prefix}.{model.embedding_name}"}
    replaced = tuple(name for name in found if name in whole and not model.in_classifier(name))
    changed = {*ranks, *(name.rpartition(".")[0] for name in replaced)}
    unties = bool(ends & changed) or rows_of == "lm_head"
    highest = max(ranks, key=ranks.__getitem__)
    rank, alpha = ranks[highest], scales[highest] * ranks[highest]
    return StoredLora(rank, alpha, scales, replaced, rows, rows_of, path, names, unties)
