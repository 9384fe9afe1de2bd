"""The tensors of a GGUF model, under the names and in the layouts that transformers has."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

import wherry
from wherry import Tensor, _ops
from wherry._io.tensor_file import CHUNK_BYTES, Entry, fill, row_blocks, row_spans
from wherry.models.gguf.file import Stored
from wherry.models.gguf.names import Place
from wherry.models.gguf_form.packed import FLOAT_TYPES


def entry_of(place: Place, stored: Stored) -> Entry:
    """Blocks unpack to float32."""
    dtype = None if place.layout.values else FLOAT_TYPES.get(stored.type)
    return Entry(place.shape, dtype or wherry.float32)


class GgufWeights:
    """Open files, with the methods of `Weights`."""

    def __init__(self, tensors: Mapping[str, tuple[Place, Stored]]) -> None:
        self._tensors = tensors
        self.entries = {name: entry_of(*both) for name, both in tensors.items()}
        with ExitStack() as stack:
            paths = {stored.path for _, stored in tensors.values()}
            self._files = {path: stack.enter_context(path.open("rb", 0)) for path in paths}
            self._stack = stack.pop_all()

    def __enter__(self) -> GgufWeights:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def chunks(self, name: str) -> Iterator[Tensor]:
        """The blocks of rows that `row_spans` gives."""
        place, stored = self._tensors[name]
        layout, count = place.layout, stored.shape[0]
        if layout.transposed or len(stored.shape) == 1:
            whole = self._unpack(stored, self._bytes(stored, 0, stored.nbytes), count)
            yield from row_blocks(layout.from_file(whole))
            return
        order: Sequence[int] = range(count)
        if layout.rows is not None:
            order = sorted(order, key=layout.rows.__getitem__)
        size, rest = stored.nbytes // count, replace(layout, rows=None)
        for first, end in row_spans(place.shape):
            if layout.rows is None:
                data = self._bytes(stored, first * size, (end - first) * size)
            else:
                data = bytearray().join(
                    self._bytes(stored, i * size, size) for i in order[first:end]
                )
            yield rest.from_file(self._unpack(stored, data, end - first))

    def read(self, name: str) -> Tensor:
        entry = self.entries[name]
        tensor = wherry.empty(entry.shape, dtype=entry.dtype)
        fill(tensor, self.chunks(name))
        return tensor

    def type_of(self, name: str) -> int:
        return self._tensors[name][1].type

    def raw(self, name: str) -> Iterator[bytearray]:
        """The tensor's bytes, as the file has them."""
        stored = self._tensors[name][1]
        for done in range(0, stored.nbytes, CHUNK_BYTES):
            yield self._bytes(stored, done, min(CHUNK_BYTES, stored.nbytes - done))

    def digest(self, *names: str) -> str:
        digest = hashlib.sha256()
        for name in names:
            for data in self.raw(name):
                digest.update(data)
        return digest.hexdigest()

    def _bytes(self, stored: Stored, start: int, count: int) -> bytearray:
        data = bytearray(count)
        if os.preadv(self._files[stored.path].fileno(), [data], stored.offset + start) < count:
            raise OSError(f"{stored.path} was cut short while it was being read")
        return data

    @staticmethod
    def _unpack(stored: Stored, data: bytearray, rows: int) -> Tensor:
        values = wherry.frombuffer(data, dtype=FLOAT_TYPES.get(stored.type, wherry.uint8))
        if stored.type not in FLOAT_TYPES:
            values = _ops.dequantize(values.view(1, -1), stored.type)
        return values.view(rows, *stored.shape[1:])
