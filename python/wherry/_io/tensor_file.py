"""Safetensors files, read and written a few rows at a time.

The `safetensors` package maps a whole file to read it, and takes whole tensors to write one.
Mapped pages count as resident memory, so neither fits in a budget smaller than the model.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wherry
from wherry import _C, Tensor
from wherry._io.files import MAX_JSON_BYTES, parse_json_object, regular_size, replacing

CHUNK_BYTES = 1 << 20
# Containers count dirty page cache against their memory limit.
DIRTY_BYTES = 16 << 20

DTYPES = {
    "F64": _C.float64,
    "F32": _C.float32,
    "F16": _C.float16,
    "BF16": _C.bfloat16,
    "I64": _C.int64,
    "I32": _C.int32,
    "U8": _C.uint8,
    "BOOL": _C.bool,
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Entry:
    """A tensor as a header describes it; `start` counts from the end of the header."""

    shape: tuple[int, ...]
    dtype: wherry.dtype
    start: int = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Outgoing:
    """A tensor to write. `blocks` gives its rows in order, in any dtype, when they are needed.

    With `finite`, a NaN or an infinity raises FloatingPointError instead of being written.
    """

    shape: tuple[int, ...]
    dtype: wherry.dtype
    blocks: Callable[[], Iterable[Tensor]]
    finite: bool = True

    @staticmethod
    def of(tensor: Tensor, dtype: wherry.dtype | None = None, *, finite: bool = True) -> Outgoing:
        shape = tuple(tensor.shape)
        return Outgoing(shape, dtype or tensor.dtype, lambda: row_blocks(tensor), finite)


def row_spans(shape: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Ranges of rows of about CHUNK_BYTES in float32, the same for every dtype."""
    if math.prod(shape) == 0:
        return
    rows = shape[0] if shape else 1
    step = max(1, CHUNK_BYTES // (4 * math.prod(shape[1:])))
    for first in range(0, rows, step):
        yield first, min(first + step, rows)


def row_blocks(tensor: Tensor) -> Iterator[Tensor]:
    """Views of a tensor's rows. Only the rows in use are read from a tensor on disk."""
    whole = tensor.detach() if tensor.ndim else tensor.detach().unsqueeze(0)
    for first, end in row_spans(tensor.shape):
        yield whole[first:end]


def fill(tensor: Tensor, blocks: Iterable[Tensor]) -> None:
    for rows, block in zip(row_blocks(tensor), blocks, strict=True):
        rows.copy_(block)


def parse_entry(description: Any, what: str) -> Entry:
    try:
        code, shape = description["dtype"], tuple(description["shape"])
        start, end = description["data_offsets"]
        valid = isinstance(code, str) and len(shape) <= 16
        valid = valid and all(type(n) is int and 0 <= n < 1 << 62 for n in (*shape, start, end))
    except (KeyError, TypeError, ValueError):
        valid = False
    if not valid:
        raise ValueError(f"{what} has no valid dtype, shape and data_offsets")
    if code not in DTYPES:
        raise ValueError(
            f"{what} has dtype {code}, which wherry cannot read. "
            "If the weights are quantized, use the model's unquantized release."
        )
    entry = Entry(shape, DTYPES[code], start)
    if entry.nbytes != end - start:
        raise ValueError(
            f"{what} is {code} {list(shape)}, or {entry.nbytes} bytes, "
            f"but its offsets span {end - start}"
        )
    return entry


class TensorFile:
    """A safetensors file, open for reading. Its whole header is checked up front."""

    def __init__(self, path: Path) -> None:
        self.path = path
        size = regular_size(path)
        self._file = path.open("rb", buffering=0)
        try:
            self.data_start = 8 + self._header_bytes(size)
            self.entries = self._read_header()
            self._check_layout(size - self.data_start)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> TensorFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def offset(self, name: str) -> int:
        """Where the tensor's bytes start in the file."""
        return self.data_start + self.entries[name].start

    def close(self) -> None:
        self._file.close()

    def chunks(self, name: str) -> Iterator[Tensor]:
        """The tensor's rows in the file's dtype, in the blocks that `row_spans` gives."""
        entry = self.entries[name]
        row_bytes = math.prod(entry.shape[1:]) * entry.dtype.itemsize
        for first, end in row_spans(entry.shape):
            offset = self.offset(name) + first * row_bytes
            data = self._read(offset, (end - first) * row_bytes)
            yield wherry.frombuffer(data, dtype=entry.dtype).view(end - first, *entry.shape[1:])

    def read(self, name: str) -> Tensor:
        entry = self.entries[name]
        tensor = wherry.empty(entry.shape, dtype=entry.dtype)
        fill(tensor, self.chunks(name))
        return tensor

    def raw(self, name: str) -> Iterator[bytearray]:
        """The tensor's bytes."""
        entry = self.entries[name]
        for done in range(0, entry.nbytes, CHUNK_BYTES):
            count = min(CHUNK_BYTES, entry.nbytes - done)
            yield self._read(self.offset(name) + done, count)

    def _read(self, offset: int, count: int) -> bytearray:
        data = bytearray(count)
        done = 0
        while done < count:
            got = os.preadv(self._file.fileno(), [memoryview(data)[done:]], offset + done)
            if got == 0:
                raise OSError(f"{self.path} is truncated: it ended at byte {offset + done}")
            done += got
        return data

    def _header_bytes(self, size: int) -> int:
        start = self._read(0, min(size, 32))
        if start.startswith(b"version https://git-lfs"):
            raise ValueError(
                f"{self.path} is a Git LFS pointer, not the weights. Run git lfs pull."
            )
        if size > 8 and start[8:9] != b"{":
            raise ValueError(f"{self.path} is not a safetensors file")
        length = int.from_bytes(start[:8], "little")
        if length > MAX_JSON_BYTES:
            raise ValueError(
                f"{self.path} claims a header of {length} bytes; "
                f"the limit is {MAX_JSON_BYTES >> 20} MiB"
            )
        if 8 + length > size:
            raise ValueError(f"{self.path} is truncated: it ends inside its header")
        return length

    def _read_header(self) -> dict[str, Entry]:
        text = bytes(self._read(8, self.data_start - 8))
        header = parse_json_object(text, f"the header of {self.path}")
        header.pop("__metadata__", None)
        return {name: parse_entry(item, f"{self.path}: {name!r}") for name, item in header.items()}

    def _check_layout(self, available: int) -> None:
        end = 0
        for name, entry in sorted(self.entries.items(), key=lambda e: (e[1].start, e[1].nbytes)):
            if entry.start != end:
                raise ValueError(f"{self.path} is damaged: {name!r} overlaps or leaves a gap")
            end += entry.nbytes
        if end != available:
            raise ValueError(
                f"{self.path} is {'truncated' if end > available else 'damaged'}: its header "
                f"lists {end} bytes of tensors, and it holds {available}"
            )


def _header(tensors: Mapping[str, Outgoing]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    start = 0
    for name, tensor in tensors.items():
        end = start + Entry(tensor.shape, tensor.dtype).nbytes
        code = _CODES[tensor.dtype]
        header[name] = {"dtype": code, "shape": list(tensor.shape), "data_offsets": [start, end]}
        start = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _encode(name: str, tensor: Outgoing) -> Iterator[memoryview]:
    for block in tensor.blocks():
        # Always a copy: memory that NumPy has seen can no longer be reused or spilled.
        stored = wherry.empty(block.shape, dtype=tensor.dtype).copy_(block)
        checked = tensor.finite and tensor.dtype.is_floating_point
        if checked and not stored.float().isfinite().all():
            raise FloatingPointError(f"{name} holds NaN or infinity, so it was not saved")
        yield stored.view(-1).view(wherry.uint8).numpy().data


def write_tensors(
    path: Path, tensors: Mapping[str, Outgoing], *, through_links: bool = False
) -> str:
    """Replaces `path` atomically, and returns the new file's SHA-256."""
    # Widest elements first, so that every tensor is aligned for readers that map the file.
    ordered = dict(sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize))
    header = _header(ordered)
    digest = hashlib.sha256(header)
    dirty = 0
    with replacing(path, through_links=through_links) as file, wherry.no_grad():
        file.write(header)
        for name, tensor in ordered.items():
            for data in _encode(name, tensor):
                digest.update(data)
                dirty += file.write(data)
                if dirty >= DIRTY_BYTES and file.seekable():
                    file.flush()
                    os.fdatasync(file.fileno())
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                    dirty = 0
    return digest.hexdigest()
