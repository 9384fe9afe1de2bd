"""A matrix as its bytes lie in a GGUF file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import wherry

#: By GGUF's numbers: the types that are plain floats, and the block formats that wherry unpacks.
FLOAT_TYPES = {0: wherry.float32, 1: wherry.float16, 30: wherry.bfloat16}
BLOCK_TYPES = {
    8: "Q8_0",
    2: "Q4_0",
    3: "Q4_1",
    6: "Q5_0",
    7: "Q5_1",
    12: "Q4_K",
    13: "Q5_K",
    14: "Q6_K",
}


@dataclass(frozen=True)
class Packed:
    type: int
    #: [outputs, inputs], even where the family keeps the parameter transposed.
    shape: tuple[int, ...]
    row_bytes: int
    path: Path
    offset: int
    #: The file's row i is the parameter's row `row_order[i]`; and likewise for columns.
    row_order: Sequence[int] | None = None
    column_order: Sequence[int] | None = None
