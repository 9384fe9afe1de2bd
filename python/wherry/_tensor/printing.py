"""Tensors as text, laid out as PyTorch lays them out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor.tensor import Tensor

_DEFAULT: dict[str, Any] = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}
_PROFILES = {
    "default": _DEFAULT,
    "short": _DEFAULT | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULT | {"threshold": math.inf},
}
_PREFIX = "tensor("
_options: dict[str, Any] = _DEFAULT | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    if profile is not None:
        if profile not in _PROFILES:
            raise ValueError(f"the profile must be one of {list(_PROFILES)}, not {profile!r}")
        _options.update(_PROFILES[profile])
    given = zip(_DEFAULT, (precision, threshold, edgeitems, linewidth))
    _options.update({name: value for name, value in given if value is not None}, sci_mode=sci_mode)


def _edges(x: Tensor, count: int) -> Any:
    """Nested lists of the first and last items of each dimension, around an ellipsis."""
    shape = x.shape
    # One read of all that is shown: each read of a recorded tensor computes it anew.
    for dim, size in enumerate(shape):
        if size > 2 * count:
            x = _ops.cat([x.narrow(dim, 0, count), x.narrow(dim, size - count, count)], dim)

    def marked(values: Any, dim: int) -> Any:
        if dim == len(shape):
            return values
        items = [marked(value, dim + 1) for value in values]
        return [*items[:count], ..., *items[count:]] if shape[dim] > 2 * count else items

    return marked(x.tolist(), 0)


def _numbers(values: Any) -> Iterator[Any]:
    if isinstance(values, list):
        for value in values:
            yield from _numbers(value)
    elif values is not ...:
        yield values


class _Style:
    """One notation and one width for all the numbers shown."""

    def __init__(self, numbers: list[Any], floating: bool) -> None:
        self.spec, self.point = "", False
        if floating:
            numbers = [n for n in numbers if n and math.isfinite(n)]
            sizes = [abs(n) for n in numbers] or [1]
            whole = all(n == int(n) for n in numbers)
            wide = max(sizes) / min(sizes) > 1000 or max(sizes) > 1e8 or min(sizes) < 1e-4
            if wide if _options["sci_mode"] is None else _options["sci_mode"]:
                self.spec = f".{_options['precision']}e"
            else:
                self.spec, self.point = (".0f" if whole else f".{_options['precision']}f"), whole
        self.width = max((len(self._plain(n)) for n in numbers), default=1)

    def _plain(self, number: Any) -> str:
        return format(number, self.spec) + "." * (self.point and math.isfinite(number))

    def text(self, number: Any) -> str:
        return " ..." if number is ... else self._plain(number).rjust(self.width)


def _block(values: Any, ndim: int, indent: int, style: _Style) -> str:
    if ndim == 0:
        return style.text(values)
    if ndim == 1:
        count = max(1, (_options["linewidth"] - indent) // (style.width + 2))
        cells = [style.text(value) for value in values]
        rows = [", ".join(cells[i : i + count]) for i in range(0, len(cells), count)]
    else:
        rows = ["..." if v is ... else _block(v, ndim - 1, indent + 1, style) for v in values]
    return "[" + ("," + "\n" * max(ndim - 1, 1) + " " * (indent + 1)).join(rows) + "]"


def _notes(x: Tensor) -> Iterator[str]:
    if x.numel() == 0 and x.ndim != 1:
        yield f"size={tuple(x.shape)}"
    if x.dtype not in (_types.defaults.dtype, *((_C.int64, _C.bool) if x.numel() else ())):
        yield f"dtype={x.dtype}"
    if x.grad_fn is not None:
        yield f"grad_fn=<{x.grad_fn.name()}>"
    elif x.requires_grad:
        yield "requires_grad=True"


def describe(x: Tensor) -> str:
    text = _PREFIX + "[]"
    if x.numel():
        shortened = x.numel() > _options["threshold"]
        values = _edges(x.detach(), _options["edgeitems"]) if shortened else x.tolist()
        style = _Style(list(_numbers(values)), x.dtype.is_floating_point)
        text = _PREFIX + _block(values, x.ndim, len(_PREFIX), style)
    column = len(text) - text.rfind("\n") + 1
    for note in _notes(x):
        if column + len(note) + 2 > _options["linewidth"]:
            text, column = f"{text},\n{' ' * len(_PREFIX)}{note}", len(_PREFIX) + len(note)
        else:
            text, column = f"{text}, {note}", column + len(note) + 2
    return text + ")"
