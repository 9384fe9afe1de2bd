"""How each matrix is held: as floats or in GGUF's blocks, in memory or in the model's own file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, cast

import wherry
from wherry import Tensor, _ops
from wherry._disk import from_file
from wherry._io.tensor_file import row_spans
from wherry.models.base import LanguageModel
from wherry.models.gguf_form.packed import BLOCK_TYPES
from wherry.models.layers import Blocks, Matrix, Table, reordered_rows
from wherry.models.matching import matrix_of, source_of, stored_names
from wherry.models.source import Source
from wherry.models.weights import Weights

if TYPE_CHECKING:
    from wherry.models.gguf.weights import GgufWeights

Dtype = wherry.dtype | Literal["auto"]

WEIGHT_DTYPES = (wherry.float32, wherry.bfloat16, wherry.float16)
# GGUF's number for each, and the bytes of a block.
QUANTIZATIONS = {"q8_0": (8, 34), "q4_0": (2, 18)}
_BLOCK_VALUES = 32


def check_dtype(dtype: Dtype) -> None:
    if dtype != "auto" if isinstance(dtype, str) else dtype not in WEIGHT_DTYPES:
        raise ValueError(f'dtype must be float32, bfloat16, float16 or "auto", not {dtype!r}')


def _on_disk(tensor: Tensor) -> bool:
    return tensor._state == "disk"


def _base_matrices(model: LanguageModel) -> Iterator[tuple[Matrix, str]]:
    """Each layer and its stored name, but for a classifier's, and those that an adapter holds."""
    replaced = model.inherited.replaced if model.inherited else ()
    for name, stored in stored_names(model).items():
        layer = matrix_of(model, name)
        if layer is not None and not model.in_classifier(name) and name not in replaced:
            yield layer, stored


def _new_blocks(model: LanguageModel, layer: Matrix, quantize: str) -> Blocks | None:
    columns = layer.shape[1] if isinstance(layer, Table) else layer.in_features
    small_table = isinstance(layer, Table) and layer.shape[0] < model.config.vocab_size
    if columns % _BLOCK_VALUES or small_table:
        return None
    # The head suffers most from rounding, so it keeps eight bits, as it keeps more in llama.cpp.
    is_head = layer is model.embedding and model.config.tied
    is_head = is_head or layer is getattr(model, "lm_head", None)
    kind, size = QUANTIZATIONS["q8_0" if is_head else quantize]
    return Blocks(kind, columns // _BLOCK_VALUES * size)


def choose_storage(model: LanguageModel, dtype: Dtype, quantize: str | None) -> None:
    """Gives each matrix of an outline its dtype or its blocks. A file's blocks stay as they are."""
    if quantize is not None and (not isinstance(quantize, str) or quantize not in QUANTIZATIONS):
        raise ValueError(f"quantize must be {' or '.join(QUANTIZATIONS)}, not {quantize!r:.80}")
    source = source_of(model)
    for layer, stored in _base_matrices(model):
        packed, own = source.packed(stored), source.entries[stored].dtype
        on_disk = _on_disk(layer.weight)
        if packed is not None and packed.type in BLOCK_TYPES:
            layer.store_as(Blocks(packed.type, packed.row_bytes))
            # Rows can be put in order while they are copied. Columns would break up the blocks.
            layer.keep_order(packed.row_order if on_disk else None, packed.column_order)
        elif quantize is not None and (blocks := _new_blocks(model, layer, quantize)):
            layer.store_as(blocks)
            model.quantize = quantize
        else:
            fitting = own if own in WEIGHT_DTYPES else wherry.float32
            layer.store_as(fitting if isinstance(dtype, str) else dtype)
            frozen = isinstance(dtype, str) or dtype != wherry.float32
            if packed is not None and on_disk and frozen and layer.weight.dtype == own:
                layer.keep_order(packed.row_order, packed.column_order)
    if quantize is not None and not model.quantized:
        raise ValueError(
            f"{source.name} cannot be quantized: no matrix has a multiple of {_BLOCK_VALUES} inputs"
        )
    model.tie()


def _is_as_stored(source: Source, layer: Matrix, stored: str) -> bool:
    """Whether the layer's weight is the very bytes that the file has."""
    if source.gguf is None:
        return layer.weight.dtype == source.entries[stored].dtype
    packed = source.packed(stored)
    if packed is None or (packed.row_order, packed.column_order) != layer.orders:
        return False
    if layer.blocks is not None:
        return layer.blocks.type == packed.type
    return packed.type not in BLOCK_TYPES and layer.weight.dtype == source.entries[stored].dtype


def _stays_in_file(source: Source, layer: Matrix, stored: str) -> bool:
    frozen = not layer.weight.requires_grad
    return frozen and _on_disk(layer.weight) and _is_as_stored(source, layer, stored)


def _point_at_file(
    source: Source, weights: Weights | GgufWeights, layer: Matrix, stored: str
) -> None:
    weight, packed = layer.weight, source.packed(stored)
    place = (packed.path, packed.offset) if packed else cast("Weights", weights).locate(stored)
    weight.data = from_file(*place, weight.shape, weight.dtype)


def leave_in_files(model: LanguageModel) -> None:
    """Points an outline's frozen weights on disk at the model's files, so that plans see it.

    Until those are downloaded, a file of holes stands in for them.
    """
    source = source_of(model)
    staying = [pair for pair in _base_matrices(model) if _stays_in_file(source, *pair)]
    if staying and source.download_bytes:
        with tempfile.NamedTemporaryFile() as holes:
            holes.truncate(max(layer.weight.nbytes for layer, _ in staying))
            for weight in (layer.weight for layer, _ in staying):
                weight.data = from_file(holes.name, 0, weight.shape, weight.dtype)
    elif staying:
        with source.open() as weights:
            for layer, stored in staying:
                _point_at_file(source, weights, layer, stored)


def _write_rows(tensor: Tensor, blocks: Iterable[Tensor]) -> None:
    first = 0
    for block in blocks:
        tensor[first : first + len(block)].copy_(block)
        first += len(block)


def _float_rows(source_rows: Iterator[Tensor], layer: Matrix) -> Iterable[Tensor]:
    """Blocks run along the inputs, so a weight that has them first is turned, whole."""
    if isinstance(layer, Table) or not layer.transposed:
        return source_rows
    return [wherry.cat(list(source_rows)).t()]


def load_matrix(source: Source, weights: Weights | GgufWeights, layer: Matrix, stored: str) -> None:
    weight, packed = layer.weight, source.packed(stored)
    if _stays_in_file(source, layer, stored):
        _point_at_file(source, weights, layer, stored)
    elif packed is not None and (packed.type in BLOCK_TYPES or any(layer.orders)):
        in_file = from_file(packed.path, packed.offset, weight.shape, weight.dtype)
        order = None if layer.orders[0] else packed.row_order
        places = None if order is None else wherry.tensor(order).argsort()
        _write_rows(weight, (reordered_rows(in_file, places, *s) for s in row_spans(weight.shape)))
    elif layer.blocks is not None:
        rows = _float_rows(weights.chunks(stored), layer)
        _write_rows(weight, (_ops.quantize(block, layer.blocks.type) for block in rows))
    else:
        _write_rows(weight, weights.chunks(stored))
