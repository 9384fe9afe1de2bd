"""A model's weights with llama.cpp's names, layouts and dtypes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import gguf

import wherry
from wherry import Tensor
from wherry.models import ModelConfig, Weights
from wherry.models.gguf.names import places
from wherry.models.gguf.weights import GgufWeights
from wherry.models.gguf_form.description import Layout

_KINDS = {
    wherry.float32: gguf.GGMLQuantizationType.F32,
    wherry.float16: gguf.GGMLQuantizationType.F16,
    wherry.bfloat16: gguf.GGMLQuantizationType.BF16,
}


@dataclasses.dataclass(frozen=True)
class Outgoing:
    """A tensor that is read while it is written. `gguf` needs only `nbytes` and `tofile` of it."""

    name: str
    shape: tuple[int, ...]
    dtype: wherry.dtype
    blocks: Callable[[], Iterable[Tensor]]

    @property
    def kind(self) -> gguf.GGMLQuantizationType:
        return _KINDS[self.dtype]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def tofile(self, file: IO[bytes]) -> None:
        for block in self.blocks():
            file.write(block.to(self.dtype).contiguous().view(-1).view(wherry.uint8).numpy().data)


def _arranged(weights: Weights | GgufWeights, name: str, layout: Layout) -> Iterable[Tensor]:
    return weights.chunks(name) if layout.is_plain else [layout.to_file(weights.read(name))]


def outgoing_tensors(
    config: ModelConfig, weights: Weights | GgufWeights, stored_names: dict[str, str]
) -> Iterator[Outgoing]:
    """`stored_names` gives each parameter's name in the files. A tied head is not among them."""
    for name, place in places(config).items():
        stored, layout = stored_names[name], place.layout
        dtype = weights.entries[stored].dtype
        narrow = len(place.shape) == 2 and not layout.float32 and dtype in _KINDS
        blocks = functools.partial(_arranged, weights, stored, layout)
        shape = layout.shape(place.shape)
        yield Outgoing(place.name, shape, dtype if narrow else wherry.float32, blocks)


def table(name: str, values: list[float]) -> Outgoing:
    return Outgoing(name, (len(values),), wherry.float32, lambda: [wherry.tensor(values)])
