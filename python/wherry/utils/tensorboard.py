"""PyTorch's `SummaryWriter`. tensorboardX writes the files."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

from wherry import _C
from wherry._tensor import Tensor

try:
    import tensorboardX
except ImportError as error:
    raise ImportError("utils.tensorboard needs tensorboardX: pip install tensorboardX") from error

__all__ = ["SummaryWriter"]


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        # A copy: memory that NumPy has seen can no longer be reused or spilled.
        dtype = _C.float32 if value.dtype in (_C.bfloat16, _C.float16) else value.dtype
        return value.detach().to(dtype, copy=True).numpy()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def add(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, *map(_plain, args), **_plain(kwargs))

    return add


class SummaryWriter(tensorboardX.SummaryWriter):  # type: ignore[misc]
    vars().update(
        (name, _taking_tensors(method))
        for name, method in vars(tensorboardX.SummaryWriter).items()
        if name.startswith("add_")
    )

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        folder = os.fspath(log_dir) if log_dir else None
        super().__init__(folder, comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir: str = self.logdir

    def get_logdir(self) -> str:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        step = None if global_step is None else int(global_step)
        super().add_scalar(tag, _plain(scalar_value), step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        settings = {
            name: value.item() if isinstance(value, Tensor) else value
            for name, value in hparam_dict.items()
            if value is not None
        }
        metrics = {name: float(value) for name, value in metric_dict.items()}
        super().add_hparams(settings, metrics, run_name, global_step)

    def add_graph(self, model: Any, input_to_model: Any = None, *args: Any, **kwargs: Any) -> None:
        warnings.warn("add_graph: wherry draws no graph; see to_static's plan()", stacklevel=2)
