"""Schedules that rise as well as fall."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from wherry.optim.lr_scheduler.base import LRScheduler, per_group
from wherry.optim.optimizer import Group, Optimizer

PerGroup = float | Sequence[float]


def _between(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


def _eased(fraction: float) -> float:
    return (1 - math.cos(math.pi * fraction)) / 2


def _set_momentum(group: Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    elif "momentum" in group:
        group["momentum"] = momentum
    else:
        raise ValueError("cycle_momentum needs an optimizer with momentum or betas")


class CosineAnnealingWarmRestarts(LRScheduler):
    """`step` also takes a fraction of an epoch."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not (isinstance(T_0, int) and isinstance(T_mult, int) and min(T_0, T_mult) >= 1):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        since, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and since >= period:
            since, period = since - period, period * self.T_mult
        fraction = _eased(since % period / period)
        return [_between(rate, self.eta_min, fraction) for rate in self.base_lrs]


class CyclicLR(LRScheduler):
    _unsaved = ("_scale_fn",)

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"mode {mode!r} is invalid and scale_fn is None")
        for group, rate in zip(optimizer.param_groups, per_group("base_lr", base_lr, optimizer)):
            if last_epoch == -1:
                group["lr"] = rate
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        self.step_size_up = step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        self.mode = mode
        self.gamma = gamma
        self._scale_fn = scale_fn
        self.scale_mode = scale_mode
        self.cycle_momentum = cycle_momentum
        self.base_momentums = per_group("base_momentum", base_momentum, optimizer)
        self.max_momentums = per_group("max_momentum", max_momentum, optimizer)
        super().__init__(optimizer, last_epoch)

    def _amplitude(self, cycles: int) -> float:
        if self._scale_fn is not None:
            return self._scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycles if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        up, down = self.step_size_up, self.step_size_down
        cycles, since = divmod(self.last_epoch, up + down)
        height = (since / up if since < up else 1 - (since - up) / down) * self._amplitude(cycles)
        momentums = zip(self.optimizer.param_groups, self.max_momentums, self.base_momentums)
        for group, high, low in momentums if self.cycle_momentum else ():
            _set_momentum(group, _between(high, low, height))
        return [_between(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs)]


class OneCycleLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            total_steps = max(epochs or 0, 0) * (steps_per_epoch or 0)
        if not isinstance(total_steps, int) or total_steps <= 0:
            raise ValueError("give a positive total_steps, or both epochs and steps_per_epoch")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be between 0 and 1, not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.total_steps = total_steps
        self.anneal_strategy = anneal_strategy
        self.cycle_momentum = cycle_momentum
        # Each turn is a step, and the keys of the rate and the momentum that it reaches.
        top = pct_start * total_steps - 1
        self._turns = [(0.0, "initial_lr", "max_momentum"), (top, "max_lr", "base_momentum")]
        self._turns += [(2 * top, "initial_lr", "max_momentum")] * three_phase
        self._turns += [(total_steps - 1, "min_lr", "max_momentum")]
        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        for name, value in given.items() if last_epoch == -1 else ():
            for group, own in zip(optimizer.param_groups, per_group(name, value, optimizer)):
                group[name] = own
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, turns = self.last_epoch, self._turns
        if step > self.total_steps:
            raise ValueError(f"Tried to step {step} times, but total_steps is {self.total_steps}")
        phase = sum(step > turn[0] for turn in turns[1:-1])
        (start, rate, momentum), (end, next_rate, next_momentum) = turns[phase : phase + 2]
        fraction = (step - start) / (end - start) if end != start else 1.0
        fraction = _eased(fraction) if self.anneal_strategy == "cos" else fraction
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            _set_momentum(group, _between(group[momentum], group[next_momentum], fraction))
        return [_between(group[rate], group[next_rate], fraction) for group in groups]
