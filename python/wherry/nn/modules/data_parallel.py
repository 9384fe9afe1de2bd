"""The wrapper of scripts that were written for several GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wherry.nn.modules.module import Module


class DataParallel(Module):
    """Calls `module`, as PyTorch's does where there is no GPU to divide a batch among."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[object] | None = None,
        output_device: object = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)
