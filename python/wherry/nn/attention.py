"""PyTorch's choice among attention kernels. wherry has one, so a choice changes nothing."""

from contextlib import nullcontext
from enum import Enum

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(Enum):
    MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION = range(4)


def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> nullcontext[None]:
    return nullcontext()
