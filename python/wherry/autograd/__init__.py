"""Automatic differentiation."""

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
from wherry.autograd.numeric import gradcheck
from wherry.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "enable_grad",
    "grad",
    "gradcheck",
    "graph",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
