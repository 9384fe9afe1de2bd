"""Train neural networks on CPUs within a memory budget, with PyTorch's API.

Every name is imported when it is first used, so the command line starts at once and a process
holds only what it needs.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_SUBMODULES = (
    *("amp", "autograd", "backends", "checkpoint", "cuda", "distributed", "distributions"),
    *("finetune", "generation", "interop", "jit", "linalg", "memory", "models", "nn", "ops"),
    *("optim", "profiler", "random", "special", "testing", "tokenizer", "utils"),
    *("accelerator", "mps"),
)
_HOMES = {
    "_disk": ("disk",),
    "_serialization": ("load", "save"),
    "amp": ("autocast", "get_autocast_dtype", "is_autocast_enabled"),
    "autograd": ("enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"),
    "interop": ("from_torch",),
    "jit": ("BudgetError", "to_static"),
    "nn.functional": (
        *("conv1d", "conv2d", "conv3d", "cosine_similarity", "layer_norm", "max_pool2d"),
        *("pairwise_distance", "rms_norm"),
    ),
}

if TYPE_CHECKING:
    from wherry import accelerator as accelerator
    from wherry import amp as amp
    from wherry import autograd as autograd
    from wherry import backends as backends
    from wherry import cuda as cuda
    from wherry import distributed as distributed
    from wherry import distributions as distributions
    from wherry import jit as jit
    from wherry import linalg as linalg
    from wherry import memory as memory
    from wherry import models as models
    from wherry import mps as mps
    from wherry import nn as nn
    from wherry import ops as ops
    from wherry import optim as optim
    from wherry import profiler as profiler
    from wherry import random as random
    from wherry import special as special
    from wherry import testing as testing
    from wherry import utils as utils
    from wherry._disk import disk as disk
    from wherry._namespace import *  # noqa: F403
    from wherry._serialization import load as load
    from wherry._serialization import save as save
    from wherry.amp import autocast as autocast
    from wherry.amp import get_autocast_dtype as get_autocast_dtype
    from wherry.amp import is_autocast_enabled as is_autocast_enabled
    from wherry.autograd import enable_grad as enable_grad
    from wherry.autograd import inference_mode as inference_mode
    from wherry.autograd import is_grad_enabled as is_grad_enabled
    from wherry.autograd import no_grad as no_grad
    from wherry.autograd import set_grad_enabled as set_grad_enabled
    from wherry.interop import from_torch as from_torch
    from wherry.jit import BudgetError as BudgetError
    from wherry.jit import to_static as to_static
    from wherry.nn.functional import conv1d as conv1d
    from wherry.nn.functional import conv2d as conv2d
    from wherry.nn.functional import conv3d as conv3d
    from wherry.nn.functional import cosine_similarity as cosine_similarity
    from wherry.nn.functional import layer_norm as layer_norm
    from wherry.nn.functional import max_pool2d as max_pool2d
    from wherry.nn.functional import pairwise_distance as pairwise_distance
    from wherry.nn.functional import rms_norm as rms_norm
else:

    def _core():
        return importlib.import_module("wherry._namespace").PUBLIC

    def _find(name):
        if name in (*_SUBMODULES, "_C", "_ops"):
            return importlib.import_module(f"wherry.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"wherry.{home}"), name)
        if name == "__all__":
            return [*_core(), "nn", "optim", "no_grad", "to_static"]
        # `from wherry import _types` asks here first, and must not start a circle of imports.
        if name.startswith("_") or name not in _core():
            raise AttributeError(f"module 'wherry' has no attribute {name!r}")
        return _core()[name]

    def __getattr__(name):
        value = globals()[name] = _find(name)
        return value

    def __dir__():
        return [*_SUBMODULES, *_core(), *(name for names in _HOMES.values() for name in names)]
