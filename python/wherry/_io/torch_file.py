"""Files from `torch.save`. PyTorch's `weights_only` loader reads them, which runs no code."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from wherry import _C
from wherry._io.tree import MAX_DEPTH
from wherry._tensor import Tensor, _types, foreign


def _unpickled(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise ValueError(
            f"{path} was pickled by PyTorch, and wherry never unpickles a file. Install PyTorch "
            "(pip install torch), or convert the file on a machine that has it: "
            "safetensors.torch.save_file(torch.load(path), 'weights.safetensors')"
        ) from None
    try:
        with path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:
        if needed := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise ValueError(
                f"{path} holds more than weights: loading it would run {needed[1]}. "
                "Save a state_dict(), with plain numbers, lists and dicts around it"
            ) from None
        why = str(error).partition("\n")[0][:200] or type(error).__name__
        raise ValueError(f"{path} is damaged, or was not written by torch.save: {why!r}") from None


def read(path: Path) -> Any:
    loaded = _unpickled(path)
    tied: dict[object, Tensor] = {}
    # A pickle may name one list many times, at each of many levels.
    done: dict[int, Any] = {}

    def own(value: Any, depth: int) -> Any:
        if id(value) not in done:
            done[id(value)] = converted(value, depth)
        return done[id(value)]

    def converted(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"{path} is nested more than {MAX_DEPTH} levels deep")
        if foreign.is_foreign(value):
            x = foreign.shared(value.detach())
            x = tied.setdefault((value.data_ptr(), x.shape, x.stride(), x.dtype), x)
            return x.detach().requires_grad_(value.requires_grad)
        if type(value).__module__ == "torch":
            kind, name = type(value).__name__, str(value).removeprefix("torch.")
            if kind == "dtype":
                return getattr(_C, name, name)
            return (
                _types.Size(value)
                if kind == "Size"
                else _types.device(name)
                if kind == "device"
                else value
            )
        if isinstance(value, dict):
            return type(value)({key: own(item, depth + 1) for key, item in value.items()})
        if type(value) in (list, tuple):
            return type(value)(own(item, depth + 1) for item in value)
        return value

    return own(loaded, 0)
