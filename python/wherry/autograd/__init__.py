"""Automatic differentiation."""

from wherry._aliases import submodules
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
from wherry.autograd.numeric import detect_anomaly, gradcheck, set_detect_anomaly
from wherry.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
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
__getattr__ = submodules(__name__)
