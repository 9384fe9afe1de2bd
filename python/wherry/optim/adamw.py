"""The path by which PyTorch's scripts import AdamW."""

from wherry.optim.adam import AdamW

__all__ = ["AdamW"]
