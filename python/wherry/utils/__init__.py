"""Checkpointing, data loading, hook handles and TensorBoard. Each is imported on first use."""

from wherry._aliases import submodules

__all__ = ["checkpoint", "data", "hooks"]
__getattr__ = submodules(__name__)
