"""What every accelerator answers, so that a script written for any machine chooses the CPU."""


def current_accelerator(check_available: bool = False) -> None:
    return None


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
