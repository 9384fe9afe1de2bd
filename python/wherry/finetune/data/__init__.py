"""Training data: files -> records -> examples -> batches.

`prepare` reads and tokenizes the files once, into scratch files. `Batches` then gives the examples
of any step from the seed alone, and `Trees` lays them out in rows.
"""

from .batches import IGNORE, Batch, Batches
from .dataset import Dataset, prepare
from .options import DataError, DataOptions
from .steps import Trees, TreeStep
from .store import Split
from .tree import Shape, TreeBatch

__all__ = [
    "IGNORE",
    "Batch",
    "Batches",
    "DataError",
    "DataOptions",
    "Dataset",
    "Shape",
    "Split",
    "TreeBatch",
    "TreeStep",
    "Trees",
    "prepare",
]
