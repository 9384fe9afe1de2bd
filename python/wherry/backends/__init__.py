"""PyTorch's switches for GPUs, which scripts set without asking whether there is one."""

from wherry.backends import absent, cuda, cudnn

mps = cusparselt = absent

__all__ = ["cuda", "cudnn", "cusparselt", "mps"]
