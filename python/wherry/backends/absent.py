"""What every accelerator answers, so that a script written for any machine chooses the CPU."""


def is_available() -> bool:
    return False


is_built = is_initialized = is_available


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return False


def device_count() -> int:
    return 0


def current_accelerator(check_available: bool = False) -> None:
    return None


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch on a machine without a GPU."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Does nothing, as in PyTorch on a machine without a GPU."""


def synchronize(device: object = None) -> None:
    """Has nothing to wait for: an op is done when its call returns."""


def memory_allocated(device: object = None) -> int:
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
