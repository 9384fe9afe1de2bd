"""The answers that let a script written for any machine choose the CPU."""

from wherry.cuda import amp as amp


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def is_bf16_supported() -> bool:
    return False


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch on a machine without a GPU."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Does nothing, as in PyTorch on a machine without a GPU."""
