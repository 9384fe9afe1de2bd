"""Averages of a model's weights over training: plain means, and exponential ones."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import wherry
from wherry._tensor import Tensor
from wherry.autograd import no_grad
from wherry.nn.modules.batchnorm import _BatchNorm
from wherry.nn.modules.module import Module
from wherry.optim.lr_scheduler.base import LRScheduler, per_group
from wherry.optim.optimizer import Optimizer

__all__ = ["SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "update_bn"]

Average = Callable[[Tensor, Tensor, Tensor], Tensor]
MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], None]


def _running_mean(mean: Tensor, current: Tensor, count: Tensor) -> Tensor:
    return mean + (current - mean) / (count + 1)


def _for_each(average: Average) -> MultiAverage:
    def update(means: Sequence[Tensor], currents: Sequence[Tensor], count: Tensor) -> None:
        for mean, current in zip(means, currents, strict=True):
            mean.copy_(average(mean, current, count))

    return update


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")
    return lambda mean, current, count: mean * decay + current * (1 - decay)


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    return _for_each(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that `update_parameters` moves towards the model's present weights."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, and not both")
        self.module = copy.deepcopy(model).to(device or "cpu")
        self.register_buffer("n_averaged", wherry.tensor(0))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def _averaged(self, model: Module) -> list[Tensor]:
        return [*model.parameters(), *(model.buffers() if self.use_buffers else ())]

    def update_parameters(self, model: Module) -> None:
        update = self.multi_avg_fn or _for_each(self.avg_fn or _running_mean)
        means, currents = self._averaged(self.module), self._averaged(model)
        with no_grad():
            if self.n_averaged == 0:
                _for_each(lambda mean, current, count: current)(means, currents, self.n_averaged)
            else:
                update(means, currents, self.n_averaged)
            if not self.use_buffers:
                for own, current in zip(self.module.buffers(), model.buffers(), strict=True):
                    own.copy_(current)
            self.n_averaged.add_(1)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` in `anneal_epochs` steps, from wherever it is."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear") or anneal_epochs < 0:
            raise ValueError("SWALR needs the strategy 'cos' or 'linear', and anneal_epochs >= 0")
        for group, rate in zip(optimizer.param_groups, per_group("swa_lr", swa_lr, optimizer)):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        step = self._step_count - 1
        kept = self._remaining(step) and self._remaining(step) / self._remaining(step - 1)
        return [g["swa_lr"] + (g["lr"] - g["swa_lr"]) * kept for g in self.optimizer.param_groups]


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Sets the running statistics of each batch norm to their means over `loader`."""
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        with no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)
