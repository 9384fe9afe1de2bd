"""Which stored tensor is which of a model's, whatever class of `transformers` saved it."""

from __future__ import annotations

from wherry import Tensor
from wherry.models.base import LanguageModel
from wherry.models.layers import Matrix
from wherry.models.settings import UnsupportedModelError
from wherry.models.source import Source

HEAD = "lm_head.weight"
#: Where a multimodal model keeps its text part: in `transformers`, then in older checkpoints.
TEXT_PARTS = ("model.language_model.", "language_model.model.", "language_model.")
_QUANTIZED = (".qweight", ".qzeros", ".scales", ".absmax", ".SCB", "_scale", "_scale_inv")
_OLDER = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}


def source_of(model: LanguageModel) -> Source:
    if not isinstance(model.source, Source):
        raise ValueError("the model did not come from from_pretrained, so it has no files")
    return model.source


def pretrained_tensors(model: LanguageModel) -> dict[str, Tensor]:
    """The parameters and buffers that a model's files hold; a tied head is not among them."""
    saved = model.state_dict().keys()
    tensors = {**dict(model.named_parameters()), **dict(model.named_buffers())}
    added = (".lora_", ".changes")
    return {n: t for n, t in tensors.items() if n in saved and not any(part in n for part in added)}


def matrix_of(model: LanguageModel, name: str) -> Matrix | None:
    """The layer whose weight has this name, if it is a linear layer or an embedding."""
    owner, _, kind = name.rpartition(".")
    layer = model.get_submodule(owner)
    return layer if kind == "weight" and isinstance(layer, Matrix) else None


def body_prefix(model: LanguageModel) -> str:
    """What the files' names have in place of the model's own prefix."""
    entries, own = source_of(model).entries, model.prefix + "."
    names = [name.removeprefix(own) for name in pretrained_tensors(model) if name.startswith(own)]
    return max((own, *TEXT_PARTS, ""), key=lambda start: sum(start + n in entries for n in names))


def stored_head(source: Source) -> str | None:
    return next((name for name in (HEAD, "language_model." + HEAD) if name in source.entries), None)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _refuse_quantized(source: Source, prefix: str) -> None:
    for name, entry in source.entries.items():
        whole = name.endswith(".weight") and not entry.dtype.is_floating_point
        if name.startswith(prefix) and (whole or name.endswith(_QUANTIZED)):
            raise UnsupportedModelError(
                f"{source.name}: the weights are quantized ({name} is {entry.dtype}). "
                "Use the unquantized release, or a GGUF file."
            )


def _candidates(model: LanguageModel, name: str, prefix: str) -> list[str | None]:
    source, own = source_of(model), model.prefix + "."
    embedding = f"{model.prefix}.{model.embedding_name}.weight"
    if name == HEAD:
        tied = _candidates(model, embedding, prefix) if source.config.tied else []
        return [stored_head(source), *tied]
    stored = prefix + name.removeprefix(own) if name.startswith(own) else name
    older = [stored.replace(new, old) for new, old in _OLDER.items()]
    tied = [stored_head(source)] if name == embedding and source.config.tied else []
    return [stored, *older, *tied]


def stored_names(model: LanguageModel) -> dict[str, str]:
    """Each pretrained tensor's name in the files. Raises unless the two match exactly.

    The parts of a new classifier have none.
    """
    source, prefix = source_of(model), body_prefix(model)
    _refuse_quantized(source, prefix)
    new_labels = sorted(model.config.head.labels) != sorted(source.config.head.labels)
    names: dict[str, str] = {}
    missing = []
    for name, tensor in pretrained_tensors(model).items():
        if new_labels and name.startswith(model.label_layer + "."):
            continue
        stored = next((c for c in _candidates(model, name, prefix) if c in source.entries), None)
        if stored is None:
            missing += [] if new_labels and model.in_classifier(name) else [name]
            continue
        layer = matrix_of(model, name)
        shape = tuple(tensor.shape) if layer is None else layer.shape
        if source.entries[stored].shape != shape:
            raise ValueError(
                f"{source.name}: {stored} is {list(source.entries[stored].shape)}, "
                f"but config.json implies {list(shape)}"
            )
        names[name] = stored
    if missing:
        raise ValueError(f"{source.name}: the weights lack {_some(missing)}")
    used = {stored_head(source), *names.values()}
    unused = (name for name in source.entries if name not in used)
    if extra := [name for name in unused if not _is_spare(model, name, prefix)]:
        raise UnsupportedModelError(
            f"{source.name}: config.json describes a model without {_some(extra)}, "
            "which the weights hold"
        )
    return names


def _is_spare(model: LanguageModel, stored: str, prefix: str) -> bool:
    if model.config.multimodal and not stored.startswith(prefix):
        return True
    name = stored.removeprefix(prefix)
    other_head = name.startswith(model.other_heads) or model.in_classifier(name)
    return other_head or name.endswith(model.stray) or model.carries(name)


def carried_names(model: LanguageModel) -> list[str]:
    """The stored tensors that the model does not use, and that a saved folder must still hold."""
    source, prefix = source_of(model), body_prefix(model)
    used = {stored_head(source), *stored_names(model).values()}
    return [
        name
        for name in source.entries
        if name not in used
        and not model.in_classifier(name)
        and (model.config.multimodal or model.carries(name.removeprefix(prefix)))
    ]
