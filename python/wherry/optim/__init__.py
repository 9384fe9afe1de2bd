"""Optimizers, with PyTorch's names, defaults and state dictionaries."""

import importlib
from typing import TYPE_CHECKING

from wherry.optim.adadelta import Adadelta
from wherry.optim.adam import Adam, AdamW, AdamW8bit
from wherry.optim.adam_variants import Adamax, NAdam, RAdam
from wherry.optim.adaptive import Adafactor, Adagrad, RMSprop
from wherry.optim.optimizer import Optimizer
from wherry.optim.sgd import SGD

if TYPE_CHECKING:
    from wherry.optim import lr_scheduler, swa_utils
    from wherry.optim.asgd import ASGD
    from wherry.optim.lbfgs import LBFGS
    from wherry.optim.muon import Muon
    from wherry.optim.rprop import Rprop
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{name.lower()}")
        return module if name.islower() else getattr(module, name)


__all__ = [
    "ASGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamW8bit",
    "Adamax",
    "LBFGS",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SGD",
    "lr_scheduler",
    "swa_utils",
]
