"""Averaged stochastic gradient descent."""

from __future__ import annotations

from wherry._tensor import Tensor
from wherry.optim.adaptive import descent_gradient
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like


class ASGD(Optimizer):
    """Descends at a falling rate, and keeps in the state's "ax" the mean after `t0`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        rates = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        super().__init__(params, {**rates, **flags, "foreach": foreach})

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "weight_decay")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return zeros_like(param, "ax") | {n: zeros_like(param)["step"] for n in ("eta", "mu")}

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        step, lr = state["step"].add_(1), group["lr"]
        rate, share = state["eta"].masked_fill(step == 1, lr), state["mu"].masked_fill(step == 1, 1)
        descent = descent_gradient(param, grad, group) * rate
        param.mul_(1 - group["lambd"] * rate).sub_(descent)
        state["ax"].lerp_(param, share.to(param.dtype))
        state["eta"].copy_(lr / (1 + group["lambd"] * lr * step) ** group["alpha"])
        state["mu"].copy_(1 / (step - group["t0"]).clamp(min=1))
