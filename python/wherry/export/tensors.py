"""A model's weights with llama.cpp's names, layouts and types, with any adapter added in."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

from gguf import GGMLQuantizationType as Type

import wherry
from wherry import Tensor
from wherry._io.tensor_file import row_spans
from wherry.export.adapter import Update
from wherry.export.file import Outgoing, bits, decode, encode
from wherry.export.rounding import BLOCK, Survival, dithered
from wherry.models import ModelConfig, Weights
from wherry.models.gguf.names import Place, places
from wherry.models.gguf.weights import GgufWeights
from wherry.models.gguf_form.packed import FLOAT_TYPES

QUANTIZATIONS = {"q8_0": Type.Q8_0, "q4_0": Type.Q4_0}

_BY_DTYPE = {dtype: Type(number) for number, dtype in FLOAT_TYPES.items()}


@dataclasses.dataclass(frozen=True)
class Stored:
    """Open weights, and each parameter's name in them."""

    weights: Weights | GgufWeights
    names: Mapping[str, str]

    def type_of(self, name: str) -> Type:
        if isinstance(self.weights, GgufWeights):
            return Type(self.weights.type_of(self.names[name]))
        return _BY_DTYPE.get(self.weights.entries[self.names[name]].dtype, Type.F32)

    def blocks(self, place: Place, update: Update | None = None) -> Iterator[Tensor]:
        """The rows of the file's layout. One that is not plain takes the whole matrix."""
        chunks = self.weights.chunks(self.names[place.parameter])
        if update is not None:
            spans = zip(row_spans(place.shape), chunks, strict=True)
            chunks = (rows.float() + update.left[a:b] @ update.right for (a, b), rows in spans)
        if place.layout.is_plain:
            return chunks
        return iter([place.layout.to_file(wherry.cat(list(chunks)))])


def _choose_type(place: Place, own: Type, changed: bool, wanted: Type | None) -> Type:
    if len(place.shape) != 2 or place.layout.float32:
        return Type.F32
    if wanted is not None and place.stored_shape[1] % BLOCK == 0:
        return own if not changed and bits(own) <= bits(wanted) else wanted
    # float16 has three more bits than bfloat16 to hold an update in.
    return Type.F16 if changed and own != Type.F32 else own


def outgoing_tensors(
    config: ModelConfig,
    stored: Stored,
    updates: Mapping[str, Update],
    quantize: str | None,
    base: Stored | None,
    survival: Survival,
) -> Iterator[Outgoing]:
    """As the tensors are written, `survival` learns how each differs from that of `base`."""
    generator = wherry.Generator().manual_seed(0)

    def encoded(place: Place, kind: Type) -> Iterator[Tensor]:
        name = place.parameter
        weights, own = stored.weights, stored.names[name]
        untouched = name not in updates and kind == stored.type_of(name)
        if isinstance(weights, GgufWeights) and untouched and kind not in FLOAT_TYPES:
            yield from (wherry.frombuffer(data, dtype=wherry.uint8) for data in weights.raw(own))
            return
        compared = base is not None and len(place.shape) == 2
        compared = compared and (base is not stored or name in updates)
        before = base.blocks(place) if base is not None and compared else None
        for rows in stored.blocks(place, updates.get(name)):
            changed = name in updates
            ready = dithered(rows, stored.type_of(name), kind, generator) if changed else rows
            result = encode(ready, kind)
            if kind != Type.F32 and not decode(result, kind).isfinite().all():
                raise FloatingPointError(f"{name} is not finite in {kind.name}")
            if before is not None:
                survival.add(next(before), rows, decode(result, kind))
            yield result

    head = "token_embd.weight" if config.tied else "output.weight"
    for place in places(config):
        name = place.parameter
        # The head loses most from four bits. Loading with `quantize` spares it too.
        wanted = quantize and QUANTIZATIONS["q8_0" if place.name == head else quantize]
        kind = _choose_type(place, stored.type_of(name), name in updates, wanted or None)
        blocks = functools.partial(encoded, place, kind)
        yield Outgoing(place.name, place.stored_shape, kind, blocks)
