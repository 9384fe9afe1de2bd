"""checkpoint.json: the one file whose replacement makes a new checkpoint current."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from wherry._io.files import read_json, regular_size, write_json

NAME = "checkpoint.json"
FORMAT = "wherry-checkpoint"
VERSION = 1
TENSOR_FILE = re.compile(r"tensors-(\d+)\.safetensors")


class CheckpointError(ValueError):
    """A checkpoint is damaged, foreign, too new, or does not fit what it is loaded into."""


def _digest(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def write(folder: Path, content: dict[str, Any]) -> None:
    body = {"format": FORMAT, "version": VERSION, **content}
    write_json(folder / NAME, {**body, "sha256": _digest(body)})


def read(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    if not path.exists():
        raise FileNotFoundError(f"{folder} holds no checkpoint: there is no {NAME}")
    try:
        body = read_json(path)
    except ValueError as error:
        raise CheckpointError(f"the checkpoint is damaged: {error}") from None
    if body.get("format") != FORMAT:
        raise CheckpointError(f"{path} is not a wherry checkpoint")
    if body.get("version") != VERSION:
        raise CheckpointError(
            f"{path} has format version {body.get('version')!r}, and this wherry reads version "
            f"{VERSION}. Use the wherry that wrote it, or a newer one."
        )
    if body.pop("sha256", None) != _digest(body):
        raise CheckpointError(f"the checkpoint is damaged: {path} was altered after it was written")
    return body


def verified_tensors(folder: Path, body: dict[str, Any]) -> Path:
    """The checkpoint's tensor file, once every byte of it has been checked."""
    listed = body["tensors"]
    path: Path = folder / listed["file"]
    if not TENSOR_FILE.fullmatch(listed["file"]) or not path.exists():
        raise CheckpointError(f"the checkpoint is damaged: {path} is missing")
    size = regular_size(path)
    if size != listed["bytes"]:
        raise CheckpointError(
            f"the checkpoint is damaged: {path} is "
            f"{'truncated' if size < listed['bytes'] else 'too long'}: it has {size} bytes, "
            f"and {listed['bytes']} were written"
        )
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    if digest.hexdigest() != listed["sha256"]:
        raise CheckpointError(
            f"the checkpoint is damaged: {path} was altered after it was written "
            "(its checksum differs)"
        )
    return path
