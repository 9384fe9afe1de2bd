"""Automatic differentiation."""

import importlib
from typing import TYPE_CHECKING

from wherry.autograd import graph
from wherry.autograd.engine import backward, grad
from wherry.autograd.function import Function
from wherry.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from wherry.autograd.numeric import gradcheck, set_detect_anomaly
from wherry.autograd.variable import Variable

if TYPE_CHECKING:
    from wherry.autograd import functional
else:

    def __getattr__(name):
        if name == "functional":
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Function",
    "Variable",
    "backward",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "graph",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
