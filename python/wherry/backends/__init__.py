"""PyTorch's switches for GPUs, which scripts set without asking whether there is one."""

from types import SimpleNamespace

from wherry.backends import cudnn
from wherry.backends.absent import is_available

cuda = SimpleNamespace(is_built=is_available, matmul=SimpleNamespace(allow_tf32=False))
mps = SimpleNamespace(is_available=is_available, is_built=is_available)

__all__ = ["cuda", "cudnn", "mps"]
