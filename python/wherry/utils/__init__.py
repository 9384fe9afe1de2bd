"""Checkpointing, data loading, hook handles and TensorBoard. Each is imported on first use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wherry.utils import checkpoint, data, hooks
    from wherry.utils import tensorboard as tensorboard
else:

    def __getattr__(name):
        if name in (*__all__, "tensorboard"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["checkpoint", "data", "hooks"]
