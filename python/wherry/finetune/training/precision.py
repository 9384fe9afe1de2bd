"""`--precision`: which arithmetic the products use."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import wherry

# The setting is the process's, so jobs on several threads take turns with it.
_setting = threading.RLock()


def choose_precision(asked: str) -> str:
    """By the CPU's features and not by timing, so that the same machine always gives the same."""
    if asked != "auto":
        return asked
    return "int16" if wherry.amp.has_fast_int16() else "fp32"


@contextmanager
def products_in(precision: str) -> Iterator[None]:
    """Covers backward too, unlike autocast."""
    with _setting:
        before = wherry.get_float32_matmul_precision()
        wherry.set_float32_matmul_precision("high" if precision == "int16" else "highest")
        try:
            yield
        finally:
            wherry.set_float32_matmul_precision(before)
