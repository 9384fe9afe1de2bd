"""From a model's files to a module: first its outline, which takes no memory, then its weights."""

from __future__ import annotations

import os
from typing import Literal

import wherry
from wherry._io.tensor_file import fill
from wherry.models.base import LanguageModel
from wherry.models.families import FAMILIES
from wherry.models.settings import UnsupportedModelError
from wherry.models.source import Source
from wherry.models.weights import Weights

HEAD = "lm_head.weight"
_WEIGHT_DTYPES = (wherry.float32, wherry.bfloat16, wherry.float16)
_QUANTIZED = (".qweight", ".qzeros", ".scales", ".absmax", ".SCB", "_scale", "_scale_inv")


def source_of(model: LanguageModel) -> Source:
    if not isinstance(model.source, Source):
        raise ValueError("the model did not come from from_pretrained, so it has no files")
    return model.source


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def stored_names(model: LanguageModel) -> dict[str, str]:
    """Each pretrained parameter's name in the files. Raises unless the two match exactly."""
    source = source_of(model)
    entries = source.entries
    names: dict[str, str] = {}
    missing = []
    for name, parameter in model.named_parameters():
        if ".lora_" in name:
            continue
        candidates = [name, name.removeprefix(model.prefix + ".")]
        if parameter is model.lm_head.weight:
            candidates.append(HEAD)
        stored = next((candidate for candidate in candidates if candidate in entries), None)
        if stored is None:
            missing.append(name)
            continue
        if entries[stored].shape != tuple(parameter.shape):
            raise ValueError(
                f"{source.name}: {stored} is {list(entries[stored].shape)}, "
                f"but config.json implies {list(parameter.shape)}"
            )
        names[name] = stored
    if missing:
        raise ValueError(f"{source.name}: the weights lack {_some(missing)}")
    used = {HEAD, *names.values()}
    if extra := [name for name in entries if name not in used and not name.endswith(model.stray)]:
        raise UnsupportedModelError(
            f"{source.name}: config.json describes a model without {_some(extra)}, "
            "which the weights hold"
        )
    return names


def outline(
    source: Source,
    *,
    dtype: wherry.dtype | Literal["auto"] = wherry.float32,
    dropout: float | None = None,
) -> LanguageModel:
    """The model with untouched parameters, checked against the headers of its weights."""
    weights = {n: e for n, e in source.entries.items() if n.endswith((".weight", *_QUANTIZED))}
    for name, entry in weights.items():
        if name.endswith(_QUANTIZED) or not entry.dtype.is_floating_point:
            raise UnsupportedModelError(
                f"{source.name}: the weights are quantized ({name} is {entry.dtype}). "
                "Use the unquantized release."
            )
    if isinstance(dtype, str) and dtype == "auto":
        found = {entry.dtype for entry in weights.values() if len(entry.shape) == 2}
        dtype = next((kind for kind in _WEIGHT_DTYPES if found == {kind}), wherry.float32)
    if isinstance(dtype, str) or dtype not in _WEIGHT_DTYPES:
        raise ValueError(f'dtype must be float32, bfloat16, float16 or "auto", not {dtype!r}')
    model = FAMILIES[source.config.family].build(source.config.with_dropout(dropout), dtype)
    model.source = source
    stored_names(model)
    if dtype != wherry.float32:
        model.requires_grad_(False)
    return model


def load_weights(model: LanguageModel) -> None:
    """Fills an outline, a block of rows at a time, wherever its parameters live."""
    source = source_of(model)
    names = stored_names(model)
    with Weights(source.download()) as weights, wherry.no_grad():
        for name, parameter in model.named_parameters():
            if name not in names:
                continue
            stored = names[name]
            spare_head = parameter is model.lm_head.weight and stored != HEAD
            if spare_head and HEAD in weights.entries:
                _check_tied(weights, stored, source.name)
            fill(parameter, weights.chunks(stored))


def _check_tied(weights: Weights, embedding: str, where: str) -> None:
    if weights.digest(HEAD) != weights.digest(embedding):
        raise ValueError(
            f"{where}: config.json ties the head to the embedding, but {HEAD} differs from "
            f"{embedding}. Set tie_word_embeddings to false to use both."
        )


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    *,
    dtype: wherry.dtype | Literal["auto"] = wherry.float32,
    dropout: float | None = None,
) -> LanguageModel:
    """A hub model or a model folder as a Module from tokens to logits, in evaluation mode.

    Arithmetic is always float32; `dtype` says how the matrices are stored, and "auto" keeps the
    checkpoint's. A model with 16-bit matrices is frozen, ready for LoRA or inference. `dropout`
    replaces the checkpoint's rates. Inside `wherry.disk(...)`, the weights go straight to disk.
    """
    model = outline(Source(name_or_folder), dtype=dtype, dropout=dropout)
    load_weights(model)
    model.eval()
    return model
