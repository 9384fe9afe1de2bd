"""Argument types that say what they expect."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def _checked(
    kind: Callable[[str], Number], accept: Callable[[Number], bool], expected: str
) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        try:
            if accept(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")

    return parse


positive_int = _checked(int, lambda n: n > 0, "a whole number above 0")
non_negative_int = _checked(int, lambda n: n >= 0, "a whole number, 0 or more")
positive_float = _checked(float, lambda x: 0 < x < math.inf, "a number above 0")
non_negative_float = _checked(float, lambda x: 0 <= x < math.inf, "a number, 0 or more")
fraction = _checked(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
