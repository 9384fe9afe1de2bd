"""Loss curves in `--out`: a JSONL log, a plot of it, and TensorBoard's files on request."""

from __future__ import annotations

import importlib
import importlib.util
import json
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wherry._io.files import replacing
from wherry.finetune.output.plot import Points, draw

LOG = "log.jsonl"
PLOT = "loss.svg"
TENSORBOARD = "tensorboard"
MAX_POINTS = 1000
_TAGS = {
    "loss": "train/loss",
    "lr": "train/lr",
    "grad_norm": "train/grad_norm",
    "eval_loss": "eval/loss",
}


def load_tensorboard() -> Any:
    """The writer's class. Call this before planning, so that the budget counts its memory."""
    if importlib.util.find_spec("tensorboardX") is None:
        raise ImportError(
            "--tensorboard needs wherry's `tensorboard` extra: pip install tensorboardX"
        )
    # tensorboardX imports PyTorch wherever that is installed, and does as well without it.
    modules: dict[str, Any] = sys.modules
    hidden = modules.setdefault("torch", None) is None
    try:
        return importlib.import_module("tensorboardX").SummaryWriter
    finally:
        if hidden:
            del modules["torch"]


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """The log's rows, less any that a crash tore."""
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                try:
                    row = json.loads(line)
                except ValueError:
                    continue
                if isinstance(row, dict) and isinstance(row.get("step"), int):
                    yield {k: v for k, v in row.items() if v is None or isinstance(v, int | float)}


def _averaged(path: Path, key: str) -> Points:
    span = sum(key in row for row in _rows(path)) // MAX_POINTS + 1
    points, values = [], []
    for row in _rows(path):
        if row.get(key) is not None:
            values.append(row[key])
            if len(values) == span:
                points.append((row["step"], sum(values) / span))
                values.clear()
    return points


class Curves:
    """The record of one run. Rows after step `done` are dropped, since their steps were lost."""

    def __init__(self, folder: Path, done: int | None, tensorboard: bool) -> None:
        self._folder = folder
        self._board: Any = None
        kept = () if done is None else (r for r in _rows(folder / LOG) if r["step"] <= done)
        if tensorboard:
            shutil.rmtree(folder / TENSORBOARD, ignore_errors=True)
            self._board = load_tensorboard()(str(folder / TENSORBOARD), flush_secs=10)
        with replacing(folder / LOG) as file:
            for row in kept:
                file.write(self._record(row))

    def __enter__(self) -> Curves:
        return self

    def __exit__(self, *_: object) -> None:
        if self._board is not None:
            self._board.close()

    def add(self, row: Mapping[str, Any]) -> None:
        path = self._folder / LOG
        try:
            with path.open("ab") as file:
                file.write(self._record(row))
        except OSError as error:
            raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None

    def plot(self) -> None:
        log = self._folder / LOG
        picture = draw(
            {"training": _averaged(log, "loss"), "held out": _averaged(log, "eval_loss")}
        )
        with replacing(self._folder / PLOT) as file:
            file.write(picture.encode())

    def _record(self, row: Mapping[str, Any]) -> bytes:
        if self._board is not None:
            for key, tag in _TAGS.items():
                if row.get(key) is not None:
                    self._board.add_scalar(tag, row[key], row["step"])
        return json.dumps(row).encode() + b"\n"
