"""The base class of schedulers, and the two that combine others."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any, ClassVar

from wherry.optim.optimizer import Optimizer


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """One setting for each parameter group, from one for all or from as many."""
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, for {count} parameter groups")
    return values


class LRScheduler:
    """Sets the optimizer's rates to `get_lr()`, when it is made and at each `step()`."""

    _unsaved: ClassVar[tuple[str, ...]] = ()  # Functions, which a state dict leaves out.
    _resuming = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer, last_epoch)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"to resume, param_groups[{number}] needs an 'initial_lr'")
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._resuming = last_epoch != -1
        self.step()
        self._resuming = False

    def _attach(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        self._step_count = 0
        self._last_lr = self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, whatever they were before."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        left_out = ("optimizer", *self._unsaved)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({k: v for k, v in state_dict.items() if k not in self._unsaved})


class _Combination(LRScheduler):
    _unsaved = ("_schedulers",)

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], last_epoch: int
    ) -> None:
        self._attach(optimizer, last_epoch)
        for scheduler in schedulers:
            if scheduler.optimizer is not optimizer:
                raise ValueError("all schedulers must belong to the same optimizer")
            if not hasattr(scheduler, "base_lrs") and not isinstance(scheduler, _Combination):
                raise ValueError(f"{type(scheduler).__name__} cannot be combined with others")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict)


class ChainedScheduler(_Combination):
    """Steps all its schedulers, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler needs at least one scheduler")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers, 0)

    def step(self, epoch: int | None = None) -> None:
        if epoch == 0:
            self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])
        elif epoch is not None:
            raise NotImplementedError("ChainedScheduler cannot jump to an epoch other than 0")
        for scheduler in self._schedulers:
            if epoch == 0:
                scheduler.last_epoch = -1
            scheduler.step()
        self._last_lr = self._rates()


class SequentialLR(_Combination):
    """Starts the next of its schedulers at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need one milestone fewer, not {len(milestones)}"
            )
        super().__init__(optimizer, schedulers, last_epoch)
        self._milestones = list(milestones)
        self.step(last_epoch + 1)

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        current = bisect.bisect_right(self._milestones, self.last_epoch)
        since = self.last_epoch - [0, *self._milestones][current]
        if epoch is None and since > 0:
            self._schedulers[current].step()
        else:
            if epoch is not None:  # Making the later schedulers has changed the rates.
                self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])
            self._schedulers[current].step(since)
        self._last_lr = self._rates()
