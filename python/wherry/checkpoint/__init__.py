"""Save a training run and go on with it later, in little memory and safe against crashes.

A checkpoint is a folder with `checkpoint.json` and one safetensors file. Saving writes a new
tensor file, then replaces the JSON, and only then removes the old tensor file.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import wherry
from wherry import Tensor, nn
from wherry._io import tree
from wherry._io.files import PARTIAL, locked, sync
from wherry._io.tensor_file import Outgoing, TensorFile, fill, write_tensors
from wherry.checkpoint import manifest
from wherry.checkpoint.manifest import CheckpointError
from wherry.optim import Optimizer
from wherry.optim._copies import Unread

__all__ = ["CheckpointError", "exists", "load", "peek", "remove", "save"]


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state_dict: dict[str, Any], /) -> object: ...


def exists(folder: str | os.PathLike[str]) -> bool:
    return (Path(folder) / manifest.NAME).exists()


def save(
    folder: str | os.PathLike[str],
    model: nn.Module,
    optimizer: Optimizer | None = None,
    scheduler: Stateful | None = None,
    *,
    extra: Mapping[str, Any] | None = None,
    frozen: bool = True,
) -> None:
    """Saves the model, optimizer, scheduler, random stream and `extra`, such as the step number.

    `frozen=False` leaves out the parameters that need no gradient. A parameter or optimizer state
    that holds NaN or infinity raises FloatingPointError. After any failure, the previous
    checkpoint is whole.
    """
    folder = Path(folder)
    tensors: dict[str, Tensor | Outgoing] = {
        f"model/{name}": tensor for name, tensor in model_state(model, frozen).items()
    }
    state = {
        "optimizer": _optimizer_state(optimizer) if optimizer is not None else None,
        "scheduler": scheduler.state_dict() if scheduler is not None else None,
        "random": wherry.get_rng_state(),
        "extra": dict(extra or {}),
    }
    content = {key: tree.encode(value, key, tensors) for key, value in state.items()}
    # Buffers and extras may hold infinities on purpose, such as an attention mask.
    learned = {f"model/{name}" for name, _ in model.named_parameters()}
    outgoing = {
        name: Outgoing.of(tensor, finite=name in learned or name.startswith("optimizer/"))
        if isinstance(tensor, Tensor)
        else tensor
        for name, tensor in tensors.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        current = _current_tensor_file(folder)
        _remove_tensor_files(folder, keep=current)
        number = manifest.TENSOR_FILE.fullmatch(current or "")
        path = folder / f"tensors-{int(number[1]) + 1 if number else 1}.safetensors"
        digest = write_tensors(path, outgoing)
        listed = {"file": path.name, "bytes": path.stat().st_size, "sha256": digest}
        manifest.write(folder, {"tensors": listed, "frozen": frozen, **content})
        sync(folder.resolve().parent)
        _remove_tensor_files(folder, keep=path.name)


def peek(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """A checkpoint's `extra`, without reading any tensor: those in it are given as None."""
    extra: dict[str, Any] = tree.decode(manifest.read(Path(folder))["extra"], lambda _: None)
    return extra


def load(
    folder: str | os.PathLike[str],
    model: nn.Module,
    optimizer: Optimizer | None = None,
    scheduler: Stateful | None = None,
) -> dict[str, Any]:
    """Restores what `save` saved, in place, and returns its `extra`.

    The whole checkpoint is verified first, so a damaged or unsuitable one changes nothing.
    """
    folder = Path(folder)
    manifest.read(folder)
    with locked(folder):
        body = manifest.read(folder)
        for key, wanted in (("optimizer", optimizer), ("scheduler", scheduler)):
            if wanted is not None and body[key] is None:
                raise CheckpointError(f"the checkpoint in {folder} holds no {key}")
        with TensorFile(manifest.verified_tensors(folder, body)) as file, wherry.no_grad():
            targets = model_state(model, body["frozen"])
            _check_model(targets, file)
            if optimizer is not None:
                _load_optimizer(optimizer, body["optimizer"], file)
            for name, tensor in targets.items():
                fill(tensor, file.chunks(f"model/{name}"))
            if scheduler is not None:
                scheduler.load_state_dict(tree.decode(body["scheduler"], file.read))
            wherry.set_rng_state(tree.decode(body["random"], file.read))
            extra: dict[str, Any] = tree.decode(body["extra"], file.read)
            return extra


def remove(folder: str | os.PathLike[str]) -> None:
    """Deletes a checkpoint's own files, and the folder if nothing else is in it."""
    folder = Path(folder)
    if not folder.is_dir():
        return
    with locked(folder):
        for name in (manifest.NAME, manifest.NAME + PARTIAL):
            (folder / name).unlink(missing_ok=True)
        _remove_tensor_files(folder, keep=None)
    if not any(folder.iterdir()):
        folder.rmdir()


def _current_tensor_file(folder: Path) -> str | None:
    # Reading it also refuses to replace a checkpoint.json that is another program's.
    return str(manifest.read(folder)["tensors"]["file"]) if exists(folder) else None


def _remove_tensor_files(folder: Path, keep: str | None) -> None:
    for path in folder.iterdir():
        if path.name != keep and manifest.TENSOR_FILE.fullmatch(path.name.removesuffix(PARTIAL)):
            path.unlink()


def model_state(model: nn.Module, frozen: bool) -> dict[str, Tensor]:
    """Parameters and persistent buffers, with tied ones listed once."""
    persistent = model.state_dict().keys()
    state: dict[str, Tensor] = {
        name: p for name, p in model.named_parameters() if frozen or p.requires_grad
    }
    state.update((name, b) for name, b in model.named_buffers() if name in persistent)
    return state


def _check_model(targets: dict[str, Tensor], file: TensorFile) -> None:
    saved = {n[6:]: entry for n, entry in file.entries.items() if n.startswith("model/")}
    problems = [f"the model has no {name}" for name in saved if name not in targets]
    for name, tensor in targets.items():
        entry = saved.get(name)
        if entry is None:
            problems.append(f"the checkpoint has no {name}")
        elif (entry.shape, entry.dtype) != (tuple(tensor.shape), tensor.dtype):
            problems.append(
                f"{name} is {entry.dtype} {list(entry.shape)} in the checkpoint "
                f"and {tensor.dtype} {list(tensor.shape)} in the model"
            )
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise CheckpointError(
            f"the checkpoint is of another model: {'; '.join(problems[:3])}{more}"
        )


def _layout(optimizer: Optimizer) -> list[list[list[int]]]:
    return [[list(p.shape) for p in group["params"]] for group in optimizer.param_groups]


def _optimizer_state(optimizer: Optimizer) -> dict[str, Any]:
    kind = type(optimizer).__name__
    return {"class": kind, "layout": _layout(optimizer), **optimizer.state_dict()}


def check_optimizer(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    if saved["class"] != type(optimizer).__name__:
        raise CheckpointError(
            f"the checkpoint's optimizer is {saved['class']}, not {type(optimizer).__name__}"
        )
    if saved["layout"] != _layout(optimizer):
        raise CheckpointError("the checkpoint's optimizer has other parameter groups")


def _load_optimizer(optimizer: Optimizer, encoded: Any, file: TensorFile) -> None:
    def unread(name: str) -> Unread:
        entry = file.entries[name]
        return Unread(entry.shape, entry.dtype, lambda tensor: fill(tensor, file.chunks(name)))

    saved = tree.decode(encoded, unread)
    check_optimizer(optimizer, saved)
    # Not a subclass's own method, which would expect tensors.
    Optimizer.load_state_dict(optimizer, saved)
