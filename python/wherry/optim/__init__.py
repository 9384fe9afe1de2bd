"""Optimizers, with PyTorch's names, defaults and state dictionaries."""

import importlib
from typing import TYPE_CHECKING

from wherry.optim.adadelta import Adadelta
from wherry.optim.adam import Adam, AdamW, AdamW8bit
from wherry.optim.adam_variants import Adamax, RAdam
from wherry.optim.adaptive import Adafactor, Adagrad, RMSprop
from wherry.optim.optimizer import Optimizer
from wherry.optim.sgd import SGD

if TYPE_CHECKING:
    from wherry.optim import lr_scheduler, swa_utils
else:

    def __getattr__(name):
        if name in ("lr_scheduler", "swa_utils"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamW8bit",
    "Adamax",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "SGD",
    "lr_scheduler",
    "swa_utils",
]
