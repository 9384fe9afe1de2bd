"""Tensor, dtypes, printing, and the functions."""

from wherry._tensor import methods
from wherry._tensor._types import Size
from wherry._tensor.tensor import Tensor, _unpickled

# Pickles of release 0.1 look for `_unpickled` here.
__all__ = ["Size", "Tensor", "_unpickled"]

methods.register()
