"""An adapter's factors, read without its base's weights, and their form in llama.cpp."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry._io.tensor_file import TensorFile, row_spans
from wherry.export.file import Outgoing
from wherry.models import LanguageModel, ModelConfig
from wherry.models.adapter_files import ROWS, factor_names
from wherry.models.base import StoredLora
from wherry.models.gguf.names import Place, places
from wherry.models.matching import source_of, stored_names

_EMBEDDING, _HEAD = "token_embd.weight", "output.weight"


class Update(NamedTuple):
    """`left @ right` is added to a weight."""

    left: Tensor
    right: Tensor


def _sum(terms: Sequence[Update]) -> Update:
    return Update(wherry.cat([t.left for t in terms], 1), wherry.cat([t.right for t in terms]))


def _row_update(model: LanguageModel, lora: StoredLora, values: Tensor) -> Update:
    """The file has the trained rows themselves, so the base's are taken away."""
    layer, names = model.matrices()[lora.rows_of], stored_names(model)
    embedding = names[f"{model.prefix}.{model.embedding_name}.weight"]
    with source_of(model).open() as weights:
        chunks = weights.chunks(names.get(f"{lora.rows_of}.weight", embedding))
        for (first, end), block in zip(row_spans(layer.shape), chunks, strict=True):
            for index, row in enumerate(lora.rows):
                if first <= row < end:
                    values[index] -= block[row - first].float()
    hits = wherry.arange(layer.shape[0]).unsqueeze(1) == wherry.tensor(lora.rows)
    return Update(hits.float(), values)


def read_updates(model: LanguageModel, lora: StoredLora) -> dict[str, Update]:
    """By the name of the weight. `model` may be an outline."""
    if lora.replaced:
        raise ValueError(
            f"this adapter holds {lora.replaced[0]} whole, so merge it before exporting: "
            "wherry finetune --model ADAPTER --steps 0 --out FOLDER"
        )
    layers = model.matrices()
    terms: dict[str, list[Update]] = {}
    with TensorFile(lora.file) as file:
        for name in lora.targets:
            layer = layers[name]
            a, b = (file.read(lora.names[f"{name}.{n}"]).float() for n in factor_names(layer))
            b = b * lora.scales[name]
            terms[name] = [Update(a.t(), b.t()) if layer.transposed else Update(b, a)]
        if lora.rows:
            rows = _row_update(model, lora, file.read(lora.names[f"{lora.rows_of}.{ROWS}"]).float())
            shared = source_of(model).config.tied and not model.config.tied
            for name in {lora.rows_of, "lm_head"} if shared else {lora.rows_of}:
                terms.setdefault(name, []).append(rows)
    return {f"{name}.weight": _sum(own) for name, own in terms.items()}


def _in_file(place: Place, update: Update) -> Update:
    layout, (b, a) = place.layout, update
    if layout.transposed or place.name == _EMBEDDING:
        b, a = a.t(), b.t()
    b = b if layout.rows is None else b.index_select(0, wherry.tensor(layout.rows))
    a = a if layout.columns is None else a.index_select(1, wherry.tensor(layout.columns))
    return Update(b, a)


def _joined(parts: Sequence[Place], updates: dict[str, Update]) -> Update:
    """Takes out the parts' updates, and gives one for their rows in turn."""
    first, total, terms = 0, sum(part.stored_shape[0] for part in parts), []
    for part in parts:
        end = first + part.stored_shape[0]
        if (own := updates.pop(part.name, None)) is not None:
            terms.append(Update(F.pad(own.left, (0, 0, first, total - end)), own.right))
        first = end
    return _sum(terms)


def adapter_tensors(
    config: ModelConfig, updates: dict[str, Update], alpha: float, joined: Mapping[str, list[str]]
) -> Iterator[Outgoing]:
    """llama.cpp adds `alpha / rank * B @ A`, where each tensor has a rank of its own.

    `joined` names the parts of each tensor that holds several in the base's file.
    """
    known = {place.name: place for place in places(config)}
    ends = () if config.tied else (_EMBEDDING, _HEAD)
    usable = [p for p in known.values() if p.name.startswith("blk.") or p.name in ends]
    if others := updates.keys() - {place.parameter for place in usable}:
        is_tied = config.tied and others & {"lm_head.weight", known[_EMBEDDING].parameter}
        raise ValueError(
            f"this adapter changes {'the tied embedding' if is_tied else min(others)}, where "
            "llama.cpp cannot apply one. "
            "Export it merged: leave out --adapter, and add --quantize q8_0 for a small file."
        )
    factors = {p.name: _in_file(p, updates[p.parameter]) for p in usable if p.parameter in updates}
    for name, parts in joined.items():
        if factors.keys() & parts:
            factors[name] = _joined([known[part] for part in parts], factors)
    for name, (b, a) in factors.items():
        # A token's row of A is looked up, as its embedding is.
        yield Outgoing.of(f"{name}.lora_a", a.t() if name == _EMBEDDING else a)
        yield Outgoing.of(f"{name}.lora_b", b * (len(a) / alpha))
