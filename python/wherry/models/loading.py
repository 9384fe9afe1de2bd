"""From a model's files to a module: first its outline, which takes no memory, then its weights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import wherry
from wherry._io.tensor_file import fill, row_blocks
from wherry.models.adapter_files import read_adapter, read_notes
from wherry.models.base import LanguageModel
from wherry.models.config import HeadKind, ModelConfig
from wherry.models.families import FAMILIES
from wherry.models.heads import with_head
from wherry.models.layers import Blocks
from wherry.models.lora import attach_lora, merge_inherited, reset_lora
from wherry.models.matching import (
    matrix_of,
    pretrained_tensors,
    source_of,
    stored_head,
    stored_names,
)
from wherry.models.source import Source
from wherry.models.storage import Dtype, check_dtype, choose_storage, leave_in_files, load_matrix

__all__ = [
    "from_pretrained",
    "load_weights",
    "outline",
    "randomize",
    "scaled_down",
    "settle",
    "source_of",
    "stored_names",
]

_NEW_WEIGHTS = 0.02
_own_heads: WeakKeyDictionary[Source, bool] = WeakKeyDictionary()


def _build(
    source: Source, config: ModelConfig, dtype: Dtype, quantize: str | None
) -> LanguageModel:
    model = FAMILIES[config.family].build(config, wherry.float32)
    model.source = source
    model.inherited = None if source.adapter is None else read_adapter(model, source.adapter)
    choose_storage(model, dtype, quantize)
    return model


def settle(source: Source) -> None:
    """Downloads the weights if the outline depends on them: a "tied" head may be its own."""
    if source.config.tied and stored_head(source):
        source.download()


def _has_own_head(model: LanguageModel) -> bool:
    """Whether a model that is said to be tied stores a head that differs from its embedding."""
    source = source_of(model)
    head = stored_head(source)
    if model.config.head.kind != "generate" or not model.config.tied or head is None:
        return False
    if source not in _own_heads and not source.download_bytes:
        embedding = stored_names(model)[f"{model.prefix}.{model.embedding_name}.weight"]
        with source.open() as weights:
            pairs = zip(weights.chunks(head), weights.chunks(embedding), strict=False)
            _own_heads[source] = not all(wherry.equal(a.float(), b.float()) for a, b in pairs)
    return _own_heads.get(source, False)


def outline(
    source: Source,
    *,
    dtype: Dtype = wherry.float32,
    dropout: float | None = None,
    quantize: str | None = None,
    head: HeadKind | None = None,
    labels: Sequence[str] | None = None,
) -> LanguageModel:
    """The model with untouched parameters, checked against the headers of its weights.

    With the `dtype` "auto", or any matrix narrower than float32, the model is frozen, and takes the
    adapter of an adapter folder as its own. Otherwise `load_weights` adds that into the weights,
    unless `attach_lora` is called first.
    """
    check_dtype(dtype)
    notes = read_notes(source.adapter)
    head = head or (None if labels else notes.head)
    labels = labels or (notes.labels if head == "classify" else None)
    config = with_head(source.config.with_dropout(dropout), source.folder, head, labels)
    quantize = quantize or notes.quantize
    model = _build(source, config, dtype, quantize)
    inherited, frozen = model.inherited, isinstance(dtype, str) or model.narrow
    # Factors can lie on a tied weight as long as they are not added in.
    apart = inherited is not None and inherited.unties and (inherited.replaced or not frozen)
    if _has_own_head(model) or (apart and config.tied):
        model = _build(source, replace(config, tied=False), dtype, quantize)
    if frozen:
        leave_in_files(model.requires_grad_(False))
        if inherited is not None:
            attach_lora(model, inherited.rank, inherited.alpha, inherited.targets)
    return model


def _start_new(name: str, tensor: wherry.Tensor) -> None:
    if tensor.ndim > 1:
        tensor.copy_(wherry.empty(tensor.shape).normal_(0.0, _NEW_WEIGHTS))
    else:
        tensor.copy_(wherry.full(tensor.shape, 0.0 if name.endswith("bias") else 1.0))


def load_weights(model: LanguageModel) -> None:
    """Fills an outline, a block of rows at a time, wherever its parameters live."""
    source = source_of(model)
    names = stored_names(model)
    with source.open() as weights, wherry.no_grad():
        if _has_own_head(model):
            raise ValueError(
                f"{source.name}: config.json ties the head to the embedding, but the weights that "
                "have now arrived hold a head of its own. Start again, and it will be used."
            )
        for name, tensor in pretrained_tensors(model).items():
            if model.inherited is not None and name in model.inherited.replaced:
                continue
            if name not in names:
                _start_new(name, tensor)
            elif name.startswith(model.label_layer + ".") and model.config.head.labels:
                order = [source.config.head.labels.index(n) for n in model.config.head.labels]
                tensor.copy_(weights.read(names[name])[order])
            elif (layer := matrix_of(model, name)) is not None:
                load_matrix(source, weights, layer, names[name])
            else:
                fill(tensor, weights.chunks(names[name]))
    if model.inherited is not None:
        (merge_inherited if model.lora is None else reset_lora)(model)


def scaled_down(model: LanguageModel, layers: int, vocab_size: int) -> LanguageModel:
    """An untouched model with fewer layers and tokens, stored as `model` is, without adapters."""
    config = replace(model.config, layers=layers, vocab_size=vocab_size, padding_id=None)
    small = FAMILIES[config.family].build(config, wherry.float32)
    for name in pretrained_tensors(small):
        layer, like = matrix_of(small, name), matrix_of(model, name)
        if layer is None or like is None:
            continue
        if like.blocks is None:
            layer.store_as(like.weight.dtype)
        else:
            # Only a table that has a part for each layer has fewer columns now.
            row_bytes = like.blocks.row_bytes * layer.shape[1] // like.shape[1]
            layer.store_as(Blocks(like.blocks.type, row_bytes))
    small.tie()
    return small.requires_grad_(False) if small.narrow else small


def randomize(model: LanguageModel) -> None:
    """Gives an untouched model small random weights, for timing it."""
    with wherry.no_grad():
        for tensor in model.state_dict().values():
            for rows in row_blocks(tensor):
                if rows.dtype == wherry.uint8:
                    # Every scale of every format is then a small number.
                    rows.copy_(wherry.full(rows.shape, 0x05, dtype=wherry.uint8))
                else:
                    rows.copy_(wherry.empty(rows.shape).uniform_(-0.05, 0.05))


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    *,
    dtype: Dtype = wherry.float32,
    dropout: float | None = None,
    quantize: str | None = None,
    head: HeadKind | None = None,
    labels: Sequence[str] | None = None,
) -> LanguageModel:
    """A hub model, a folder or a GGUF file as a Module from tokens to logits, in evaluation mode.

    Arithmetic is always float32; `dtype` says how the matrices are stored, and "auto" keeps the
    checkpoint's. A model with 16-bit matrices is frozen, ready for LoRA or inference. `dropout`
    replaces the checkpoint's rates. `quantize` ("q8_0" or "q4_0") keeps the matrices in blocks, as
    those of a GGUF file are kept. Inside `wherry.disk(...)`, frozen matrices are read from the
    model's own files, and the rest go straight to disk.

    `head` is "generate", "classify" or "embed", and by default the one that the folder holds.
    `labels` that are not the folder's get a new classifier. An adapter folder gives its base,
    with the adapter on it.
    """
    source = Source(name_or_folder)
    settle(source)
    build = partial(outline, source, dropout=dropout, quantize=quantize, head=head, labels=labels)
    model = build(dtype=dtype)
    if isinstance(dtype, str) and not model.narrow:
        # A float32 checkpoint stays trainable.
        model = build(dtype=wherry.float32)
    if (inherited := model.inherited) is not None:
        attach_lora(model, inherited.rank, inherited.alpha, inherited.targets)
    load_weights(model)
    model.inherited = None
    model.eval()
    return model
