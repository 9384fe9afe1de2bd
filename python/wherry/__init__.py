"""Train neural networks on CPUs within a memory budget, with PyTorch's API.

Every name is imported when it is first used, so the command line starts at once and a process
holds only what it needs. `__init__.pyi` lists the names for type checkers.
"""

import importlib
import sys

__version__ = "0.1.0"

_SUBMODULES = (
    *("amp", "autograd", "backends", "checkpoint", "cuda", "distributed", "distributions"),
    *("finetune", "generation", "interop", "jit", "linalg", "memory", "models", "nn", "ops"),
    *("optim", "profiler", "random", "special", "testing", "tokenizer", "utils"),
    *("accelerator", "compiler", "func", "mps", "mtia", "version", "xpu"),
)
_HOMES = {
    "_disk": ("disk",),
    "_io.serialization": ("load", "save"),
    "amp": ("autocast", "get_autocast_dtype", "is_autocast_enabled"),
    "autograd": ("enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"),
    "func": ("vmap",),
    "interop": ("from_torch",),
    "jit": ("BudgetError", "compile", "to_static"),
    "linalg": ("pinverse",),
    "nn.functional": (
        *("conv1d", "conv2d", "conv3d", "cosine_similarity", "layer_norm", "max_pool2d"),
        *("pairwise_distance", "rms_norm", "conv_transpose1d", "conv_transpose2d", "pdist"),
        *("conv_transpose3d", "group_norm", "pixel_shuffle", "pixel_unshuffle", "selu"),
    ),
    "random": ("get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"),
}


def _core():
    return importlib.import_module("wherry._tensor.namespace").PUBLIC


def _find(name):
    if name in (*_SUBMODULES, "_C", "_ops"):
        return importlib.import_module(f"wherry.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"wherry.{home}"), name)
    if name.startswith("_foreach_"):
        return importlib.import_module("wherry._tensor.foreach").find(name)
    if name == "__all__":
        return [*_core(), *_HOMES["random"], "nn", "optim", "no_grad", "to_static"]
    # `from wherry import _launch` asks here first, and must not start a circle of imports.
    if name.startswith("_") or name not in _core():
        raise AttributeError(f"module 'wherry' has no attribute {name!r}")
    return _core()[name]


def __getattr__(name):
    value = globals()[name] = _find(name)
    return value


def __dir__():
    return [*_SUBMODULES, *_core(), *(name for names in _HOMES.values() for name in names)]


class _AliasFinder:
    """The last finder that `import` asks. It gives the module that `_aliases.py` names."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name.startswith("wherry.") and name != "wherry._aliases":
            aliases = importlib.import_module("wherry._aliases").ALIASES
            if home := aliases.get(name.removeprefix("wherry.")):
                return type(__spec__)(name, cls, loader_state=f"wherry.{home}")
        return None

    @staticmethod
    def create_module(spec):
        return None

    @staticmethod
    def exec_module(module):
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


sys.meta_path.append(_AliasFinder)
