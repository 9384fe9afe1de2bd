"""Writes a GGUF file through the `gguf` package, a block of rows at a time."""

import dataclasses
import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

import wherry
from wherry import Tensor, _ops
from wherry._io.files import replacing
from wherry.models.gguf_form.packed import FLOAT_TYPES


def encode(values: Tensor, kind: Type) -> Tensor:
    """Rows as a file of this type stores them."""
    if kind in FLOAT_TYPES:
        return values.to(FLOAT_TYPES[kind]).contiguous()
    return _ops.quantize(values.float().contiguous(), int(kind))


def decode(stored: Tensor, kind: Type) -> Tensor:
    return stored.float() if kind in FLOAT_TYPES else _ops.dequantize(stored, int(kind))


def bits(kind: int) -> float:
    values, size = gguf.GGML_QUANT_SIZES[Type(kind)]
    return 8 * int(size) / int(values)


@dataclasses.dataclass(frozen=True)
class Outgoing:
    """A tensor that is read while it is written. `gguf` needs only `nbytes` and `tofile` of it."""

    name: str
    shape: tuple[int, ...]
    kind: Type
    #: Its rows in order, encoded.
    blocks: Callable[[], Iterable[Tensor]]

    @staticmethod
    def of(name: str, values: Tensor) -> "Outgoing":
        return Outgoing(name, tuple(values.shape), Type.F32, lambda: [encode(values, Type.F32)])

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * bits(self.kind)) // 8

    def tofile(self, file: IO[bytes]) -> None:
        for block in self.blocks():
            file.write(block.view(-1).view(wherry.uint8).numpy().data)


def _file_type(tensors: list[Outgoing]) -> gguf.LlamaFileType:
    sizes: Counter[Type] = Counter()
    for tensor in tensors:
        # An embedding may be most of a small model, and is kept wider than the rest.
        sizes[tensor.kind] += math.prod(tensor.shape) if tensor.name.startswith("blk.") else 0
    name, known = sizes.most_common(1)[0][0].name, gguf.LlamaFileType.__members__
    return known.get(f"MOSTLY_{name}") or known.get(f"MOSTLY_{name}_M", known["ALL_F32"])


def write_file(writer: gguf.GGUFWriter, tensors: list[Outgoing], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    needed, free = sum(tensor.nbytes for tensor in tensors), shutil.disk_usage(path.parent).free
    if needed > free:
        raise OSError(f"{path} needs {needed >> 20:,} MiB of disk, and {free >> 20:,} MiB are free")
    writer.add_file_type(_file_type(tensors))
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for tensor in tensors:
        # With `raw_dtype` the NumPy dtype is not used, unless it is uint8.
        writer.add_tensor_info(
            tensor.name, tensor.shape, np.dtype(np.float32), tensor.nbytes, raw_dtype=tensor.kind
        )
    with replacing(path) as aside, wherry.no_grad():
        try:
            writer.write_header_to_file(Path(aside.name))
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for tensor in tensors:
                writer.write_tensor_data(tensor)
        finally:
            writer.close()
