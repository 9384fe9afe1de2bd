"""Training data: files -> records -> examples -> batches.

| step | where |
| --- | --- |
| files to records | `files`, `folders`, `decoding`, and a reader for each format in `readers/` |
| records to examples | a task's `Encoder`, with `layout`, `messages` and `examples` |
| examples on disk | `store`; `prepare` does all of the above, once |
| examples to steps | `Batches` chooses a step's examples, and `Trees` lays them out in rows |
"""

from wherry.finetune.options import DataError, DataOptions

from .batches import IGNORE, Batch, Batches
from .dataset import Dataset, prepare
from .encoder import Encoder
from .steps import Trees, TreeStep
from .store import Split
from .text_encoder import TextEncoder
from .tree import Shape, TreeBatch
from .whole_texts import WholeTextEncoder

__all__ = [
    "IGNORE",
    "Batch",
    "Batches",
    "DataError",
    "DataOptions",
    "Dataset",
    "Encoder",
    "Shape",
    "Split",
    "TextEncoder",
    "TreeBatch",
    "TreeStep",
    "Trees",
    "WholeTextEncoder",
    "prepare",
]
