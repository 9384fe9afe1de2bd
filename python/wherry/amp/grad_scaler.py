"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import warnings
from typing import Any, Protocol

from wherry._tensor import Tensor


class Optimizer(Protocol):
    param_groups: list[dict[str, Any]]

    def step(self, *args: Any, **kwargs: Any) -> Any: ...


class GradScaler:
    """Skips a step whose gradients overflow, and adapts the scale. For a GPU it is disabled."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device != "cpu":
            warnings.warn(f"GradScaler is disabled: there is no {device!r} device", stacklevel=2)
        self._enabled = enabled and device == "cpu"
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("backoff_factor must be below 1, and growth_factor above 1")
        self._state = {
            "scale": init_scale,
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._finite: dict[Optimizer, bool] = {}

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._state["scale"] if self._enabled else 1.0

    def scale(self, outputs: Tensor) -> Tensor:
        return outputs * self.get_scale() if self._enabled else outputs

    def unscale_(self, optimizer: Optimizer) -> None:
        if not self._enabled:
            return
        if optimizer in self._finite:
            raise RuntimeError("this optimizer's gradients were unscaled since the last update()")
        params = (param for group in optimizer.param_groups for param in group["params"])
        grads = [p.grad.div_(self.get_scale()) for p in params if p.grad is not None]
        self._finite[optimizer] = not sum((~grad.isfinite()).any() for grad in grads)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if optimizer not in self._finite:
            self.unscale_(optimizer)
        return optimizer.step(*args, **kwargs) if self._finite.get(optimizer, True) else None

    def update(self, new_scale: float | None = None) -> None:
        state = self._state
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not all(self._finite.values()):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif self._finite:
            state["_growth_tracker"] += 1
            if state["_growth_tracker"] >= state["growth_interval"]:
                state.update(scale=state["scale"] * state["growth_factor"], _growth_tracker=0)
        self._finite.clear()

    def state_dict(self) -> dict[str, float]:
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        if self._enabled:
            self._state = {name: state_dict[name] for name in self._state}
