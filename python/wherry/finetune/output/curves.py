"""Loss curves in `--out`: a JSONL log, a plot of it, and TensorBoard's files on request."""

from __future__ import annotations

import importlib
import importlib.util
import json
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
_OURS = ".wherry"
_TAGS = {
    "loss": "train/loss",
    "lr": "train/lr",
    "grad_norm": "train/grad_norm",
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


class _Series:
    """Means of runs of values, whose length doubles as needed to keep to MAX_POINTS."""

    def __init__(self) -> None:
        self.points: Points = []
        self._span, self._count, self._total = 1, 0, 0.0

    def add(self, step: int, value: float) -> None:
        self._count, self._total = self._count + 1, self._total + value
        if self._count == self._span:
            self.points.append((step, self._total / self._span))
            self._count, self._total = 0, 0.0
        if len(self.points) == MAX_POINTS:
            pairs = zip(self.points[::2], self.points[1::2])
            self.points = [(second[0], (first[1] + second[1]) / 2) for first, second in pairs]
            self._span *= 2


class Curves:
    """The record of one run. Rows after step `done` are dropped, since their steps were lost."""

    def __init__(self, folder: Path, done: int | None, tensorboard: bool) -> None:
        self._folder = folder
        self._board: Any = None
        self._series = {"loss": _Series(), "eval_loss": _Series()}
        kept = () if done is None else (r for r in _rows(folder / LOG) if r["step"] <= done)
        if tensorboard:
            # The log's rows are written again, so the events of our earlier runs must go.
            for path in (folder / TENSORBOARD).glob(f"events.out.tfevents.*{_OURS}"):
                path.unlink()
            place = str(folder / TENSORBOARD)
            self._board = load_tensorboard()(place, flush_secs=10, filename_suffix=_OURS)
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
        picture = draw(self._series["loss"].points, self._series["eval_loss"].points)
        with replacing(self._folder / PLOT) as file:
            file.write(picture.encode())

    def _record(self, row: Mapping[str, Any]) -> bytes:
        for key, value in row.items():
            if key in self._series and value is not None:
                self._series[key].add(row["step"], value)
            tag = key.replace("_", "/", 1) if key.startswith("eval_") else _TAGS.get(key)
            if self._board is not None and tag and value is not None:
                self._board.add_scalar(tag, value, row["step"])
        return json.dumps(row).encode() + b"\n"
