"""Relatives of Adam. They compute with the step count as a tensor, so a static step reads none."""

from __future__ import annotations

import wherry
from wherry._tensor import Tensor
from wherry.optim.adaptive import descent_gradient
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like


class _Moments(Optimizer):
    _second = "exp_avg_sq"

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"Invalid betas: {group['betas']}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return zeros_like(param, "exp_avg", self._second)

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if group.get("decoupled_weight_decay"):
            param.mul_(1 - group["lr"] * group["weight_decay"])
            group = {**group, "weight_decay": 0}
        grad = descent_gradient(param, grad, group)
        state["exp_avg"].lerp_(grad, 1 - group["betas"][0])
        # Float64, since 1 - beta ** step cancels.
        step = state["step"].add_(1).double()
        param.sub_(self._direction(grad, step, state, group), alpha=group["lr"])

    def _direction(self, grad: Tensor, step: Tensor, state: State, group: Group) -> Tensor:
        raise NotImplementedError


class Adamax(_Moments):
    """Adam with a decaying maximum in place of the root of the second moment."""

    _second = "exp_inf"

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        super().__init__(params, {**defaults, **flags, "foreach": foreach})

    def _direction(self, grad: Tensor, step: Tensor, state: State, group: Group) -> Tensor:
        first, second = group["betas"]
        largest = state["exp_inf"].mul_(second).clamp_min_(grad.abs() + group["eps"])
        direction: Tensor = state["exp_avg"] / largest / (1 - first**step)
        return direction


class RAdam(_Moments):
    """Adam that starts as momentum, until its second moment can be trusted."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        flags["decoupled_weight_decay"] = decoupled_weight_decay
        super().__init__(params, {**defaults, **flags, "foreach": foreach})

    def _direction(self, grad: Tensor, step: Tensor, state: State, group: Group) -> Tensor:
        first, second = group["betas"]
        squares = state["exp_avg_sq"].mul_(second).addcmul_(grad, grad, value=1 - second)
        filled, limit = 1 - second**step, 2 / (1 - second) - 1
        length = limit - 2 * step * (1 - filled) / filled
        trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        adapted = (trust * filled).sqrt() / (squares.sqrt() + group["eps"])
        mean = state["exp_avg"] / (1 - first**step)
        direction: Tensor = mean * wherry.where(length > 5, adapted, 1.0)
        return direction


class NAdam(_Moments):
    """Adam with Nesterov's momentum, which rises over the first steps."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        flags["decoupled_weight_decay"] = decoupled_weight_decay
        super().__init__(
            params, {**defaults, **flags, "momentum_decay": momentum_decay, "foreach": foreach}
        )

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_settings(group, "momentum_decay")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return super()._new_state(param, group) | {"mu_product": zeros_like(param)["step"]}

    def _direction(self, grad: Tensor, step: Tensor, state: State, group: Group) -> Tensor:
        first, second = group["betas"]
        now, following = (
            first * (1 - 0.5 * 0.96 ** (at * group["momentum_decay"])) for at in (step, step + 1)
        )
        product = state["mu_product"].masked_fill_(step == 1, 1).mul_(now.float())
        squares = state["exp_avg_sq"].mul_(second).addcmul_(grad, grad, value=1 - second)
        ahead = state["exp_avg"] * (following / (1 - product * following))
        ahead = ahead + grad * ((1 - now) / (1 - product))
        direction: Tensor = ahead / ((squares / (1 - second**step)).sqrt() + group["eps"])
        return direction
