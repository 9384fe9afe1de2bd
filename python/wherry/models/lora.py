"""Low-rank adapters on a frozen model."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import wherry
from wherry import Tensor
from wherry._io.tensor_file import TensorFile, fill, row_spans
from wherry.models.adapter_files import (
    BASE_COPY,
    CONFIG,
    ROWS,
    WEIGHTS,
    adapter_tensors,
    factor_names,
    read_adapter,
    save_adapter,
)
from wherry.models.base import LanguageModel, Lora, StoredLora
from wherry.models.layers import Matrix, Projection, Table, blank
from wherry.models.matching import HEAD

__all__ = [
    "CONFIG",
    "WEIGHTS",
    "Lora",
    "adapters",
    "add_lora",
    "attach_lora",
    "load_adapter",
    "merge_inherited",
    "merged_blocks",
    "reset_lora",
    "save_adapter",
]

adapters = adapter_tensors


def _usual_targets(model: LanguageModel) -> list[str]:
    layers = [name for name, layer in model.matrices().items() if isinstance(layer, Projection)]
    kinds = dict.fromkeys(name.rpartition(".")[2] for name in layers)
    return [kind for kind in kinds if kind not in model.usually_frozen]


def _attach_rows(model: LanguageModel, rows: tuple[int, ...], name: str) -> None:
    layers = model.matrices()
    shared = model.config.tied and name != "lm_head" and "lm_head" in layers
    change = blank(len(rows), model.config.width)
    for layer in (layers[name], layers["lm_head"]) if shared else (layers[name],):
        layer.lora_rows, layer.row_ids = change, wherry.tensor(rows)


def attach_lora(
    model: LanguageModel,
    rank: int,
    alpha: float | None,
    targets: Sequence[str] | None,
    rows: Sequence[int] = (),
) -> None:
    """As `add_lora`, but the adapters stay untouched until `reset_lora`.

    On the outline of an adapter folder they take in that adapter, so training goes on from it.
    """
    old = model.inherited
    if model.lora is not None and old is None:
        raise ValueError("LoRA: the model already has adapters")
    limit = max(model.config.width, old.rank if old else 0)
    if type(rank) is not int or not 1 <= rank <= limit:
        raise ValueError(f"LoRA: the rank must be from 1 to {limit}, not {rank!r}")
    if alpha is not None and not 0 < alpha < math.inf:
        raise ValueError(f"LoRA: alpha must be a positive number, not {alpha}")
    if any(not 0 <= row < model.config.vocab_size for row in rows):
        raise ValueError(f"LoRA: rows must be tokens below {model.config.vocab_size}, not {rows}")
    scale = 2 if alpha is None else alpha / rank
    replaced = old.replaced if old else ()
    targets = [targets] if isinstance(targets, str) else list(targets or ())
    if both := [name for name in model.matrices(targets) if f"{name}.weight" in replaced]:
        raise ValueError(f"LoRA: the adapter holds {both[0]} whole, so it cannot be a target")
    targets = targets or _usual_targets(model)
    if old is not None:
        chosen = model.matrices(targets)
        targets += [name for name in old.targets if name not in chosen]
    layers = {n: m for n, m in model.matrices(targets).items() if f"{n}.weight" not in replaced}
    if old is not None and old.rank > rank:
        rank, alpha = old.rank, None
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(model.in_classifier(name))
    for layer in layers.values():
        layer.lora_A = blank(rank, layer.in_features)
        layer.lora_B = blank(layer.out_features, rank)
        layer.lora_scale = scale
    # An adapter on the head, or in its place, already moves each row by itself.
    moves_rows = "lm_head" in layers or HEAD in replaced
    wanted = () if moves_rows or "lm_head" not in model.matrices() else rows
    trained = tuple(dict.fromkeys((*(old.rows if old else ()), *wanted)))
    embedding = f"{model.prefix}.{model.embedding_name}"
    rows_of = embedding if model.config.tied and embedding not in layers else "lm_head"
    rows_of = old.rows_of if old and old.rows else rows_of if trained else ""
    if trained:
        _attach_rows(model, trained, rows_of)
    alpha = scale * rank if alpha is None else alpha
    model.lora = Lora(rank, alpha, tuple(sorted(set(targets))), trained, rows_of, replaced)


def reset_lora(model: LanguageModel) -> None:
    """One random factor and one of zeros, so that the model starts out unchanged."""
    with wherry.no_grad():
        for layer in model.matrices().values():
            if layer.lora_rows is not None:
                layer.lora_rows.zero_()
            if layer.lora_A is None or layer.lora_B is None:
                continue
            if isinstance(layer, Table):
                # Each token's column starts at zero, so tokens that never occur stay as they are.
                layer.lora_A.zero_()
                layer.lora_B.copy_(wherry.empty(layer.lora_B.shape).normal_())
            else:
                bound = layer.in_features**-0.5
                layer.lora_A.copy_(wherry.empty(layer.lora_A.shape).uniform_(-bound, bound))
                layer.lora_B.zero_()
        if model.inherited is not None:
            _take_in(model, model.inherited)


def _take_in(model: LanguageModel, old: StoredLora) -> None:
    """The stored adapter becomes the first columns of the model's, which may have more."""
    layers, parameters = model.matrices(), model.state_dict()
    with TensorFile(old.file) as file:
        for name in old.targets:
            layer = layers[name]
            a, b = (file.read(old.names[f"{name}.{part}"]).float() for part in factor_names(layer))
            if layer.lora_A is not None and layer.lora_B is not None:
                layer.lora_A[: len(a)].copy_(a)
                rest = layer.lora_B.detach().clone()[:, len(a) :]
                b = b * (old.scales[name] / layer.lora_scale)
                layer.lora_B.copy_(wherry.cat([b, rest], 1))
        for name, stored in old.names.items():
            owner = name.removesuffix("." + BASE_COPY).removesuffix(".token_adapter")
            if model.in_classifier(name) or name in old.replaced:
                fill(parameters[name], file.chunks(stored))
            elif owner in layers:
                _check_copy(layers[owner], file, stored)
        if old.rows and (change := layers[old.rows_of].lora_rows) is not None:
            values = file.read(old.names[f"{old.rows_of}.{ROWS}"]).float()
            change[: len(old.rows)].copy_(values - layers[old.rows_of].pretrained_rows(old.rows))


def _check_copy(layer: Matrix, file: TensorFile, stored: str) -> None:
    for (first, end), copy in zip(row_spans(layer.shape), file.chunks(stored), strict=True):
        own = layer.pretrained(first, end).float()
        # The two may have been rounded differently.
        if (own - copy.float()).norm() > 0.2 * own.norm():
            raise ValueError(
                f"LoRA: {file.path} was trained with another embedding than this model's "
                f"({stored} differs). Merge it with PEFT, and name the merged model."
            )


def merge_inherited(model: LanguageModel) -> None:
    """Adds the adapter of the model's source into its weights, which stay trainable."""
    if model.inherited is None:
        return
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    attach_lora(model, model.inherited.rank, model.inherited.alpha, model.inherited.targets)
    with wherry.random.fork_rng():
        reset_lora(model)
    with wherry.no_grad():
        # A tied weight takes its change once.
        for layer in {id(layer.weight): layer for layer in model.matrices().values()}.values():
            if layer.adapted:
                fill(layer.weight, merged_blocks(layer))
    for layer in model.matrices().values():
        layer.lora_A = layer.lora_B = layer.lora_rows = layer.row_ids = None
    for parameter in trainable:
        parameter.requires_grad_(True)
    model.lora = model.inherited = None


def add_lora(
    model: LanguageModel,
    rank: int,
    alpha: float | None = None,
    targets: Sequence[str] | None = None,
    rows: Sequence[int] = (),
) -> LanguageModel:
    """Freezes the model and gives it trainable adapters, in place.

    `alpha` is twice the rank by default, and `targets` every linear layer but the head. A
    classifier is trained whole, and so are the head's `rows` for these tokens.
    """
    attach_lora(model, rank, alpha, targets, rows)
    reset_lora(model)
    return model


def load_adapter(model: LanguageModel, folder: str | os.PathLike[str]) -> LanguageModel:
    """Freezes the model and gives it the trainable adapters of a PEFT folder, in place."""
    if model.lora is not None:
        raise ValueError("LoRA: the model already has adapters")
    stored = read_adapter(model, Path(folder))
    if stored.replaced and (model.narrow or (model.config.tied and stored.unties)):
        raise ValueError(
            f"LoRA: {folder} holds {stored.replaced[0]} whole, which this model cannot take as it "
            "is stored. Give that folder to from_pretrained."
        )
    model.inherited = stored
    try:
        with wherry.random.fork_rng():
            return add_lora(model, stored.rank, stored.alpha, stored.targets)
    finally:
        model.inherited = None


def merged_blocks(layer: Matrix) -> Iterator[Tensor]:
    """The rows of the layer's weight, with its adapter added in."""
    terms = [
        (a.t().contiguous(), b.t() * scale) if layer.transposed else (b, a * scale)
        for a, b, scale in layer.low_rank_terms()
    ]
    for first, end in row_spans(layer.shape):
        block = layer.pretrained(first, end)
        for left, right in terms:
            block = block.float() + left[first:end] @ right
        yield block
