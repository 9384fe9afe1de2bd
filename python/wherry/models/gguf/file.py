"""A GGUF file's header, read by the `gguf` package and checked against the file's size."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Kind

from wherry._io.files import regular_size

MAX_HEADER_BYTES = 128 << 20
MAX_ENTRIES = 1 << 14
MAX_ITEMS = 1 << 22
_LISTED_ITEMS = 1024
_LENGTH = struct.Struct("<Q")
_NOT_GGUF = {
    b"vers": "a Git LFS pointer, not the model. Run git lfs pull",
    **dict.fromkeys((b"lmgg", b"fmgg", b"tjgg"), "in GGML, the format before GGUF"),
}


class CutShortError(ValueError):
    """The header goes on past the bytes that there are."""


@dataclass(frozen=True)
class Array:
    """An array as its bytes. As Python objects, a vocabulary would take ten times as much."""

    kind: int
    count: int
    data: bytes

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        if self.kind != Kind.STRING:
            dtype = gguf.GGUFReader.gguf_scalar_to_np[Kind(self.kind)]
            yield from np.frombuffer(self.data, dtype).tolist()
            return
        end = 0
        for _ in range(self.count):
            start = end + 8
            end = start + _LENGTH.unpack_from(self.data, end)[0]
            yield self.data[start:end].decode(errors="replace")


@dataclass(frozen=True)
class Stored:
    """A tensor in a file. The shape has rows first, and `type` is GGUF's number."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    type: int

    @property
    def nbytes(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[Type(self.type)]
        return int(math.prod(self.shape) // values * size)


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    """The package's reader, with limits.

    It makes several NumPy arrays of every item in a list, which for a large vocabulary takes
    a gigabyte and half a minute. Here a list is one part.
    """

    def _need(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise ValueError(f"its header would be over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        if end > len(self.data):
            raise CutShortError

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        self._need(int(offset) + int(count) * np.dtype(dtype).itemsize)
        return super()._get(offset, dtype, count, override_order)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != Kind.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind, count = struct.unpack("<IQ", self._get(orig_offs, np.uint8, 12).tobytes())
        if count > MAX_ITEMS or kind == Kind.ARRAY:
            raise ValueError(f"a list is nested, or has over {MAX_ITEMS:,} items")
        end = orig_offs + 12
        if kind == Kind.STRING:
            data = self.data.data[:MAX_HEADER_BYTES]
            for _ in range(count):
                if end + 8 > len(data):
                    self._need(end + 8)
                end += 8 + _LENGTH.unpack_from(data, end)[0]
        else:
            end += count * np.dtype(self.gguf_scalar_to_np[Kind(kind)]).itemsize
        whole = self._get(orig_offs, np.uint8, end - orig_offs)
        return end - orig_offs, [whole], [0], [Kind.ARRAY]

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        self.tensor_fields = fields


def _value(field: gguf.ReaderField) -> Any:
    data = field.parts[-1]
    if field.types[0] == Kind.ARRAY:
        kind, count = struct.unpack("<IQ", data[:12].tobytes())
        array = Array(kind, count, data[12:].tobytes())
        return list(array) if len(array) <= _LISTED_ITEMS else array
    if field.types[0] == Kind.FLOAT32:
        # The shortest decimal that rounds to it, which is what config.json had.
        return float(str(data[0]))
    return data.tobytes().decode(errors="replace") if field.types[0] == Kind.STRING else data.item()


def _check_start(path: Path, where: str) -> None:
    regular_size(path)
    with path.open("rb") as file:
        start = file.read(24)
    if not b"GGUF".startswith(start[:4]):
        raise ValueError(f"{where} is {_NOT_GGUF.get(start[:4], 'not a GGUF file')}")
    if len(start) < 24:
        raise CutShortError(f"{where} is truncated: it has only {len(start)} bytes")
    version, *counts = struct.unpack("<IQQ", start[4:])
    if version not in (2, 3):
        kind = "big-endian" if version and not version & 0xFFFF else f"of GGUF version {version}"
        raise ValueError(f"{where} is {kind}; wherry reads little-endian versions 2 and 3")
    if max(counts) > MAX_ENTRIES:
        raise ValueError(f"{where} is damaged: it claims over {MAX_ENTRIES:,} keys or tensors")


def _stored(field: gguf.ReaderField, path: Path, start: int, alignment: int) -> Stored:
    sizes, (number,), (offset,) = (part.tolist() for part in field.parts[3:])
    if number not in gguf.GGML_QUANT_SIZES:
        raise ValueError(f"{field.name!r:.80} has the unknown type {number}")
    if not 1 <= len(sizes) <= 4 or 0 in sizes or sizes[0] % gguf.GGML_QUANT_SIZES[number][0]:
        raise ValueError(f"{field.name!r:.80} cannot be {Type(number).name} {sizes[:5]}")
    if offset % alignment:
        raise ValueError(f"{field.name!r:.80} is not aligned")
    return Stored(path, start + offset, tuple(reversed(sizes)), number)


def read_header(
    path: Path, where: str, size: int | None = None
) -> tuple[dict[str, Any], dict[str, Stored]]:
    """A file's keys and tensors. `size` is the whole file's, if `path` has only its start."""
    _check_start(path, where)
    try:
        reader = _Reader(path)
        values = {key: _value(field) for key, field in reader.fields.items()}
        start, alignment = int(reader.data_offset), int(reader.alignment)
        tensors = {f.name: _stored(f, path, start, alignment) for f in reader.tensor_fields}
        if len(tensors) < len(reader.tensor_fields):
            raise ValueError("two tensors have one name")
    except CutShortError:
        raise CutShortError(f"{where} is truncated: it ends inside its header") from None
    except (ValueError, KeyError, OverflowError) as error:
        raise ValueError(f"{where} is damaged: {error!s:.200}") from None
    spans = sorted((t.offset, t.offset + t.nbytes, name) for name, t in tensors.items())
    for (_, end, name), (following, *_) in pairwise(spans):
        if not 0 <= following - end < alignment:
            raise ValueError(f"{where} is damaged: {name!r:.80} overlaps or leaves a gap")
    size = regular_size(path) if size is None else size
    if spans and spans[-1][1] > size:
        raise ValueError(
            f"{where} is truncated: it has {size:,} bytes of {spans[-1][1]:,}. Download it again."
        )
    return values, tensors
