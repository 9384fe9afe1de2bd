"""A model's weights with llama.cpp's names, layouts and dtypes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import gguf

import wherry
from wherry import Tensor
from wherry.export.architecture import ARCHITECTURES, rope_divisors
from wherry.models import ModelConfig, Weights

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


def _transposed(weights: Weights, name: str) -> list[Tensor]:
    return [weights.read(name).t()]


def _interleaved(weights: Weights, name: str, head_dim: int) -> list[Tensor]:
    """transformers rotates channel i with i + head_dim / 2; llama.cpp's Llama, 2i with 2i + 1."""
    tensor = weights.read(name)
    return [tensor.view(tensor.shape[0] // head_dim, 2, head_dim // 2, -1).transpose(1, 2)]


def outgoing_tensors(
    config: ModelConfig, weights: Weights, stored_names: dict[str, str]
) -> Iterator[Outgoing]:
    """`stored_names` gives each parameter's name in the files. A tied head is not among them."""
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.family], config.layers)
    for name, stored in stored_names.items():
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if target is None:
            raise ValueError(f"cannot export {name}: llama.cpp has no such tensor")
        entry, layer = weights.entries[stored], target.split(".")[-2]
        shape = entry.shape
        arrange: Callable[[], Iterable[Tensor]] = functools.partial(weights.chunks, stored)
        if config.family == "gpt2" and target.startswith("blk.") and len(shape) == 2:
            shape, arrange = shape[::-1], functools.partial(_transposed, weights, stored)
        elif config.family == "llama" and layer in ("attn_q", "attn_k"):
            arrange = functools.partial(_interleaved, weights, stored, config.head_dim)
        # llama.cpp adds and scales only by float32.
        narrow = len(shape) == 2 and layer != "position_embd" and entry.dtype in _KINDS
        yield Outgoing(target, shape, entry.dtype if narrow else wherry.float32, arrange)
    if divisors := rope_divisors(config):
        table = wherry.tensor(divisors)
        yield Outgoing("rope_freqs.weight", (len(divisors),), wherry.float32, lambda: [table])
