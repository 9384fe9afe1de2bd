"""Adadelta."""

from __future__ import annotations

from wherry._tensor import Tensor
from wherry.optim.adaptive import descent_gradient
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like


class Adadelta(Optimizer):
    """Scales the gradient by the ratio of the recent updates' size to the recent gradients'."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        super().__init__(params, {**defaults, **flags, "foreach": foreach})

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "rho", "eps", "weight_decay")
        if group["rho"] > 1:
            raise ValueError(f"Invalid rho value: {group['rho']}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return zeros_like(param, "square_avg", "acc_delta")

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        state["step"].add_(1)
        grad = descent_gradient(param, grad, group)
        rho, eps = group["rho"], group["eps"]
        squares = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        delta = (state["acc_delta"] + eps).div_(squares + eps).sqrt_().mul_(grad)
        state["acc_delta"].mul_(rho).addcmul_(delta, delta, value=1 - rho)
        param.add_(delta, alpha=-group["lr"])
