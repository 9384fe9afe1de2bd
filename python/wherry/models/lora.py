"""Low-rank adapters, and the folder format that PEFT keeps them in."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import wherry
from wherry import Tensor
from wherry._io.files import read_json, write_json
from wherry._io.tensor_file import (
    Outgoing,
    TensorFile,
    fill,
    row_spans,
    write_tensors,
)
from wherry.models.base import LanguageModel, Lora
from wherry.models.layers import Projection, blank
from wherry.models.settings import Settings

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
# PEFT's settings that make an adapter more than W + scale * B A.
_VARIANTS = (
    "use_dora",
    "use_qalora",
    "lora_bias",
    "rank_pattern",
    "alpha_pattern",
    "modules_to_save",
    "layer_replication",
    "trainable_token_indices",
    "target_parameters",
    "alora_invocation_tokens",
)


def _projections(model: LanguageModel) -> dict[str, Projection]:
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, Projection) and module is not model.lm_head
    }


def _select(model: LanguageModel, targets: Sequence[str]) -> dict[str, Projection]:
    """The layers whose names end in one of `targets`, which is PEFT's rule."""
    layers = _projections(model)
    chosen = set()
    for target in targets:
        found = [name for name in layers if f".{name}".endswith(f".{target}")]
        if not found:
            kinds = ", ".join(_all_targets(model))
            raise ValueError(f"LoRA: the model has no linear layer {target!r}; it has {kinds}")
        chosen.update(found)
    return {name: layer for name, layer in layers.items() if name in chosen}


def _all_targets(model: LanguageModel) -> list[str]:
    return list(dict.fromkeys(name.rpartition(".")[2] for name in _projections(model)))


def adapters(model: LanguageModel) -> dict[str, Tensor]:
    """The adapters' matrices, under the names that PEFT saves them by."""
    return {
        f"base_model.model.{name}.weight": parameter
        for name, parameter in model.named_parameters()
        if ".lora_" in name
    }


def attach_lora(
    model: LanguageModel, rank: int, alpha: float | None, targets: Sequence[str] | None
) -> None:
    """As `add_lora`, but the adapters stay untouched until `reset_lora`."""
    if model.lora is not None:
        raise ValueError("LoRA: the model already has adapters")
    if type(rank) is not int or not 1 <= rank <= model.config.width:
        raise ValueError(f"LoRA: the rank must be from 1 to {model.config.width}, not {rank!r}")
    alpha = 2 * rank if alpha is None else alpha
    if not 0 < alpha < math.inf:
        raise ValueError(f"LoRA: alpha must be a positive number, not {alpha}")
    targets = [targets] if isinstance(targets, str) else targets or _all_targets(model)
    layers = _select(model, targets)
    model.requires_grad_(False)
    for layer in layers.values():
        layer.lora_A = blank(rank, layer.in_features)
        layer.lora_B = blank(layer.out_features, rank)
        layer.lora_scale = alpha / rank
    model.lora = Lora(rank, alpha, tuple(sorted(set(targets))))


def reset_lora(model: LanguageModel) -> None:
    """A random A and a zero B, so that the model starts out unchanged."""
    with wherry.no_grad():
        for layer in _projections(model).values():
            if layer.lora_A is not None and layer.lora_B is not None:
                bound = layer.in_features**-0.5
                layer.lora_A.copy_(wherry.empty(layer.lora_A.shape).uniform_(-bound, bound))
                layer.lora_B.zero_()


def add_lora(
    model: LanguageModel,
    rank: int,
    alpha: float | None = None,
    targets: Sequence[str] | None = None,
) -> LanguageModel:
    """Freezes the model and gives it trainable adapters, in place.

    `alpha` is twice the rank by default, and `targets` every linear layer but the head.
    """
    attach_lora(model, rank, alpha, targets)
    reset_lora(model)
    return model


def merged_blocks(layer: Projection) -> Iterator[Tensor]:
    """The rows of the layer's weight, with its adapter added in."""
    for first, end in row_spans(layer.weight.shape):
        block = layer.weight.detach()[first:end]
        if layer.lora_A is not None and layer.lora_B is not None:
            a, b = layer.lora_A.detach().clone(), layer.lora_B.detach().clone()
            change = a.t()[first:end] @ b.t() if layer.transposed else b[first:end] @ a
            block = block.float() + change * layer.lora_scale
        yield block


def save_adapter(model: LanguageModel, folder: str | os.PathLike[str]) -> None:
    """Writes the adapters alone, for `peft.PeftModel.from_pretrained` or `load_adapter`."""
    if model.lora is None:
        raise ValueError("LoRA: the model has no adapters")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(folder / WEIGHTS, {name: Outgoing.of(p) for name, p in adapters(model).items()})
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": getattr(model.source, "name", None),
        "r": model.lora.rank,
        "lora_alpha": model.lora.alpha,
        "lora_dropout": 0.0,
        "target_modules": list(model.lora.targets),
        "fan_in_fan_out": any(layer.transposed for layer in _projections(model).values()),
        "bias": "none",
        "inference_mode": True,
    }
    write_json(folder / CONFIG, settings)


def load_adapter(model: LanguageModel, folder: str | os.PathLike[str]) -> LanguageModel:
    """Freezes the model and gives it the trainable adapters of a PEFT folder, in place."""
    folder = Path(folder)
    settings = Settings(read_json(folder / CONFIG), str(folder / CONFIG))
    settings.choice("peft_type", "LORA", ["LORA"])
    settings.choice("bias", "none", ["none"])
    for key in _VARIANTS:
        if settings.get(key):
            settings.unsupported(key, "it reads plain LoRA only")
    if settings.get("init_lora_weights", True) not in (
        True,
        False,
        "gaussian",
        "eva",
        "orthogonal",
    ):
        settings.unsupported("init_lora_weights", "that method changes the base model's weights")
    rank, alpha = settings.count("r", 8), settings.number("lora_alpha", 8)
    if settings.flag("use_rslora", False):
        alpha *= math.sqrt(rank)
    with TensorFile(folder / WEIGHTS) as file, wherry.no_grad():
        # The tensors say which layers are adapted, whatever pattern chose them.
        targets = {n.removeprefix("base_model.model.").partition(".lora_")[0] for n in file.entries}
        expected = {}
        for name, layer in _select(model, sorted(targets)).items():
            expected[f"base_model.model.{name}.lora_A.weight"] = (rank, layer.in_features)
            expected[f"base_model.model.{name}.lora_B.weight"] = (layer.out_features, rank)
        if not expected or expected != {name: e.shape for name, e in file.entries.items()}:
            raise ValueError(f"LoRA: {folder / WEIGHTS} does not fit this model at rank {rank}")
        attach_lora(model, rank, alpha, sorted(targets))
        for name, parameter in adapters(model).items():
            fill(parameter, file.chunks(name))
    return model
