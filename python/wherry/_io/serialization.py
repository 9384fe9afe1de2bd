"""`save` and `load`. A file is a safetensors file, so loading one never runs code.

The structure around the tensors is JSON, kept as the bytes of one more tensor.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

from wherry import _C
from wherry._io import torch_file, tree
from wherry._io.files import MAX_JSON_BYTES, parse_json_object, regular_size
from wherry._io.tensor_file import Outgoing, TensorFile, write_tensors
from wherry._tensor import Tensor, _types
from wherry._tensor.functions import exchange

VERSION = 1
_STRUCTURE = "__wherry__"
_PICKLED = (b"PK\x03\x04", b"\x80")

File = str | os.PathLike[str] | BinaryIO


def _write(obj: object, path: Path) -> None:
    named: dict[str, Any] = {}
    value = tree.encode(obj, "", named)
    stored: dict[str, Outgoing] = {}
    first_names: dict[object, str] = {}
    sources = {}
    for name, x in named.items():
        # Tied weights are written once, and are one memory again when they are loaded.
        elements = (x._storage_id, x.storage_offset(), x.shape, x._strides, x.dtype)
        plain = name.removeprefix("/")
        key = first_names.setdefault(
            elements,
            name if plain in (_STRUCTURE, "__metadata__") or plain.startswith("/") else plain,
        )
        stored.setdefault(key, Outgoing.of(x, finite=False))
        sources[name] = [key, x.requires_grad]
    text = json.dumps({"version": VERSION, "value": value, "tensors": sources}).encode()
    if len(text) > MAX_JSON_BYTES:
        raise ValueError(f"save: what is not tensors takes over {MAX_JSON_BYTES >> 20} MiB")
    stored[_STRUCTURE] = Outgoing.of(exchange.frombuffer(text, dtype=_C.uint8))
    write_tensors(path, stored, through_links=True)


def save(
    obj: object, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Writes tensors, arrays and plain values, in any containers. Nothing is pickled or zipped."""
    if isinstance(f, str | os.PathLike):
        _write(obj, Path(f))
        return
    with tempfile.TemporaryDirectory() as folder:
        _write(obj, Path(folder, "tensors"))
        with Path(folder, "tensors").open("rb") as written:
            shutil.copyfileobj(written, f)


def _rebuild(file: TensorFile) -> Any:
    if file.entries[_STRUCTURE].nbytes > MAX_JSON_BYTES:
        raise ValueError(f"{file.path} has a structure of over {MAX_JSON_BYTES >> 20} MiB")
    structure = parse_json_object(b"".join(file.raw(_STRUCTURE)), str(file.path))
    if structure.get("version") != VERSION:
        raise ValueError(
            f"{file.path} has format version {structure.get('version')}, "
            f"and this wherry reads version {VERSION}"
        )
    tensors = {name: file.read(name) for name in file.entries if name != _STRUCTURE}

    def tensor(name: str) -> Tensor:
        key, requires_grad = structure["tensors"][name]
        return tensors[key].detach().requires_grad_(bool(requires_grad))

    try:
        return tree.decode(structure["value"], tensor)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{file.path} is damaged: its structure is invalid ({error!r})") from None


def _read(path: Path) -> Any:
    regular_size(path)
    with path.open("rb") as raw:
        start = raw.read(9)
    # A safetensors file starts with a length, which may look like either, and then a brace.
    if start.startswith(_PICKLED) and start[8:] != b"{":
        return torch_file.read(path)
    with TensorFile(path) as file:
        if _STRUCTURE in file.entries:
            return _rebuild(file)
        return {name: file.read(name) for name in file.entries}


def load(
    f: File, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """What `save` or `torch.save` wrote, or the tensors of any safetensors file by name.

    Only weights are ever loaded, whatever `weights_only` permits, and no file stays mapped.
    """
    if not (callable(map_location) or isinstance(map_location, dict)):
        _types.check_device(map_location)
    if isinstance(f, str | os.PathLike):
        return _read(Path(f))
    with tempfile.NamedTemporaryFile() as copied:
        shutil.copyfileobj(f, copied)
        copied.flush()
        return _read(Path(copied.name))
