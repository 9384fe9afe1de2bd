"""The answers that send a script which asks for any accelerator to the CPU."""

from wherry.cuda import device_count as device_count
from wherry.cuda import is_available as is_available


def current_accelerator(check_available: bool = False) -> None:
    return None
