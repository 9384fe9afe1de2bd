"""Training data: files in, batches of tokens out.

`prepare` reads and tokenizes the files once, into scratch files. `Batches` then gives the batch of
any step from the seed alone. Names load on first use, so that building the command line is quick.
"""

import importlib
from typing import TYPE_CHECKING

from .options import DataError, DataOptions

if TYPE_CHECKING:
    from .batches import IGNORE, Batch, Batches
    from .dataset import Dataset, prepare
    from .store import Split

__all__ = ["IGNORE", "Batch", "Batches", "DataError", "DataOptions", "Dataset", "Split", "prepare"]

_MODULES = {
    "IGNORE": "batches",
    "Batch": "batches",
    "Batches": "batches",
    "Dataset": "dataset",
    "prepare": "dataset",
    "Split": "store",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
