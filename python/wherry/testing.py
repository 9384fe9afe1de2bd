"""Assertions about tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wherry import _C
from wherry._tensor.functions.exchange import as_tensor

__all__ = ["assert_close"]

_RTOL_ATOL = {
    _C.float16: (1e-3, 1e-5),
    _C.bfloat16: (1.6e-2, 1e-5),
    _C.float32: (1.3e-6, 1e-5),
    _C.float64: (1e-7, 1e-7),
}


def _difference(
    actual: Any,
    expected: Any,
    tolerances: tuple[float, float] | None,
    equal_nan: bool,
    check_dtype: bool,
) -> str | None:
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping) or actual.keys() != expected.keys():
            return "the keys differ"
        pairs = [(key, actual[key], item) for key, item in expected.items()]
    elif isinstance(expected, list | tuple):
        if len(actual) != len(expected):
            return f"the lengths differ: {len(actual)} and {len(expected)}"
        pairs = list(zip(range(len(expected)), actual, expected))
    elif actual is None or expected is None or isinstance(expected, str):
        return None if actual == expected else f"got {actual!r}, expected {expected!r}"
    else:
        a, b = as_tensor(actual).detach(), as_tensor(expected).detach()
        if a.shape != b.shape or (check_dtype and a.dtype is not b.dtype):
            return f"got {a.dtype}{list(a.shape)}, expected {b.dtype}{list(b.shape)}"
        rtol, atol = tolerances or max(_RTOL_ATOL.get(x.dtype, (0.0, 0.0)) for x in (a, b))
        if a.is_floating_point() or b.is_floating_point():
            a, b = a.double(), b.double()
        far = ~a.isclose(b.to(a.dtype), rtol, atol, equal_nan)
        if not far.any():
            return None
        worst = (a.double() - b.double())[far].abs().max().item()
        return f"{int(far.sum())} of {a.numel()} elements differ, by up to {worst:g}"
    for key, *pair in pairs:
        if found := _difference(pair[0], pair[1], tolerances, equal_nan, check_dtype):
            return f"[{key!r}]: {found}"
    return None


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Compares tensors, arrays or numbers, or lists and dicts of them."""
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    if found := _difference(actual, expected, tolerances, equal_nan, check_dtype):
        raise AssertionError(msg or f"not close: {found}")
