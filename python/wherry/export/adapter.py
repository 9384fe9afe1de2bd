"""An adapter's factors, read without its base's weights, and their form in llama.cpp."""

from collections.abc import Iterator
from typing import NamedTuple

import wherry
from wherry import Tensor
from wherry._io.tensor_file import TensorFile, row_spans
from wherry.export.file import Outgoing
from wherry.models import LanguageModel, ModelConfig
from wherry.models.adapter_files import ROWS, factor_names
from wherry.models.base import StoredLora
from wherry.models.gguf.names import places
from wherry.models.matching import source_of, stored_names

_EMBEDDING, _HEAD = "token_embd.weight", "output.weight"


class Update(NamedTuple):
    """`left @ right` is added to a weight."""

    left: Tensor
    right: Tensor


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
    layers = model.matrices()
    terms: dict[str, list[Update]] = {}
    with TensorFile(lora.file) as file:
        for name in lora.targets:
            layer = layers[name]
            a, b = (file.read(lora.names[f"{name}.{n}"]).float() for n in factor_names(layer))
            b = b * (lora.alpha / lora.rank)
            terms[name] = [Update(a.t(), b.t()) if layer.transposed else Update(b, a)]
        if lora.rows:
            rows = _row_update(model, lora, file.read(lora.names[f"{lora.rows_of}.{ROWS}"]).float())
            shared = source_of(model).config.tied and not model.config.tied
            for name in {lora.rows_of, "lm_head"} if shared else {lora.rows_of}:
                terms.setdefault(name, []).append(rows)
    return {
        f"{name}.weight": Update(
            wherry.cat([term.left for term in own], 1), wherry.cat([term.right for term in own])
        )
        for name, own in terms.items()
    }


def adapter_tensors(
    config: ModelConfig, updates: dict[str, Update], alpha: float
) -> Iterator[Outgoing]:
    """llama.cpp adds `alpha / rank * B @ A`, where each tensor has a rank of its own."""
    known = places(config)
    for name, (b, a) in updates.items():
        place = known.get(name)
        ends = () if config.tied else (_EMBEDDING, _HEAD)
        if place is None or not (place.name.startswith("blk.") or place.name in ends):
            what = "the tied embedding" if place is None or place.name == _EMBEDDING else name
            raise ValueError(
                f"this adapter changes {what}, where llama.cpp cannot apply one. "
                "Export it merged: leave out --adapter, and add --quantize q8_0 for a small file."
            )
        layout = place.layout
        if layout.transposed or place.name == _EMBEDDING:
            b, a = a.t(), b.t()
        b = b if layout.rows is None else b.index_select(0, wherry.tensor(layout.rows))
        a = a if layout.columns is None else a.index_select(1, wherry.tensor(layout.columns))
        b = b * (len(a) / alpha)
        # A token's row of A is looked up, as its embedding is.
        yield Outgoing.of(f"{place.name}.lora_a", a.t() if place.name == _EMBEDDING else a)
        yield Outgoing.of(f"{place.name}.lora_b", b)
