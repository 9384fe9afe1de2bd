"""The safetensors files of a model folder, whole or sharded, as one set of tensors."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from wherry import Tensor
from wherry._io.files import read_json
from wherry._io.tensor_file import Entry, TensorFile
from wherry.models.settings import UnsupportedModelError

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"


def shard_names(folder: Path) -> list[str]:
    """The files that hold the weights, whether or not they are there."""
    if (folder / SINGLE).exists() or not (folder / INDEX).exists():
        return [SINGLE]
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise ValueError(f"{folder / INDEX} has no weight_map")
    for name in shards.values():
        if not isinstance(name, str) or "/" in name or not name.endswith(".safetensors"):
            raise ValueError(f"{folder / INDEX}: {name!r} is not a safetensors file of this folder")
    return sorted(set(shards.values()))


def _missing(folder: Path, name: str) -> Exception:
    if name != SINGLE:
        return FileNotFoundError(f"{folder / name} is missing, though {INDEX} lists it")
    if any(path.suffix in (".bin", ".pt", ".pth", ".ckpt") for path in folder.iterdir()):
        return UnsupportedModelError(
            f"{folder} has no {SINGLE}, only pickled weights. Loading a pickle can run any code, "
            "so wherry never does. Convert them to safetensors first."
        )
    return FileNotFoundError(f"{folder} has no weights: there is neither {SINGLE} nor {INDEX}")


class Weights:
    """Open weight files. Tensors have the names that the files give them."""

    def __init__(self, folder: Path) -> None:
        self.entries: dict[str, Entry] = {}
        self._files: dict[str, TensorFile] = {}
        with ExitStack() as stack:
            for shard in shard_names(folder):
                if not (folder / shard).exists():
                    raise _missing(folder, shard)
                file = stack.enter_context(TensorFile(folder / shard))
                if repeated := self.entries.keys() & file.entries.keys():
                    raise ValueError(f"{folder}: {min(repeated)} is in more than one shard")
                self.entries.update(file.entries)
                self._files.update(dict.fromkeys(file.entries, file))
            self._stack = stack.pop_all()

    def __enter__(self) -> Weights:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def chunks(self, name: str) -> Iterator[Tensor]:
        """Blocks of rows of about a mebibyte, in the file's dtype."""
        return self._files[name].chunks(name)

    def read(self, name: str) -> Tensor:
        return self._files[name].read(name)

    def locate(self, name: str) -> tuple[Path, int]:
        """The tensor's file, and where its bytes begin."""
        return self._files[name].path, self._files[name].offset(name)

    def digest(self, *names: str) -> str:
        """The SHA-256 of these tensors' bytes, however the folder is sharded."""
        digest = hashlib.sha256()
        for name in names:
            for data in self._files[name].raw(name):
                digest.update(data)
        return digest.hexdigest()


def open_weights(folder: str | os.PathLike[str]) -> Weights:
    return Weights(Path(folder))
