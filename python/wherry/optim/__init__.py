"""Optimizers, with PyTorch's names, defaults and state dictionaries."""

import importlib
from typing import TYPE_CHECKING

from wherry.optim.adadelta import Adadelta
from wherry.optim.adam import Adam, AdamW, AdamW8bit
from wherry.optim.adaptive import Adafactor, Adagrad, RMSprop
from wherry.optim.optimizer import Optimizer
from wherry.optim.sgd import SGD

if TYPE_CHECKING:
    from wherry.optim import lr_scheduler
else:

    def __getattr__(name):
        if name == "lr_scheduler":
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamW8bit",
    "Optimizer",
    "RMSprop",
    "SGD",
    "lr_scheduler",
]
