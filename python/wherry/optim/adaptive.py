"""Optimizers that scale each gradient by its history, written in ordinary tensor ops.

What depends on the step count is computed in tensors too: reading it would cost static mode a
forward pass, and a Python count would survive a step that was refused.
"""

from __future__ import annotations

import math

import wherry
from wherry import _C
from wherry._tensor import Tensor
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like


def descent_gradient(param: Tensor, grad: Tensor, group: Group) -> Tensor:
    grad = -grad if group["maximize"] else grad
    return grad.add(param, alpha=group["weight_decay"]) if group["weight_decay"] else grad


class RMSprop(Optimizer):
    """Divides the gradient by the root of a running mean of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "eps", "momentum", "weight_decay", "alpha")

    def _new_state(self, param: Tensor, group: Group) -> State:
        velocity = ["momentum_buffer"] if group["momentum"] > 0 else []
        average = ["grad_avg"] if group["centered"] else []
        return zeros_like(param, "square_avg", *velocity, *average)

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        state["step"].add_(1)
        grad = descent_gradient(param, grad, group)
        alpha = group["alpha"]
        variance = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            average = state["grad_avg"].lerp_(grad, 1 - alpha)
            variance = variance.addcmul(average, average, value=-1)
        direction = grad / variance.sqrt().add_(group["eps"])
        if group["momentum"] > 0:
            direction = state["momentum_buffer"].mul_(group["momentum"]).add_(direction)
        param.add_(direction, alpha=-group["lr"])


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return zeros_like(param, "sum")

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        done = state["step"]
        if group["initial_accumulator_value"]:
            state["sum"].add_((done == 0).to(param.dtype), alpha=group["initial_accumulator_value"])
        grad = descent_gradient(param, grad, group)
        scale = state["sum"].addcmul_(grad, grad).sqrt().add_(group["eps"])
        if group["lr_decay"]:
            scale.mul_(1 + done.to(_C.float64) * group["lr_decay"])
        param.addcdiv_(grad, scale, value=-group["lr"])
        done.add_(1)


def _root_mean_square(tensor: Tensor) -> Tensor:
    return tensor.norm() / math.sqrt(max(tensor.numel(), 1))


class Adafactor(Optimizer):
    """Keeps a matrix's second moment as one row and one column."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "weight_decay")
        if not group["beta2_decay"] <= 0:
            raise ValueError(f"beta2_decay should be <= 0 but is: {group['beta2_decay']}")
        if not all(eps is None or eps >= 0 for eps in group["eps"]):
            raise ValueError(f"eps should be >= 0 but is: {group['eps']}")
        if not group["d"] >= 1:
            raise ValueError(f"the clipping threshold d should be >= 1 but is: {group['d']}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        if param.ndim < 2:
            return zeros_like(param, "variance")
        *batch, rows, columns = param.shape
        return zeros_like(param) | {
            "row_var": _C.zeros_beside(param, (*batch, rows, 1), param.dtype),
            "col_var": _C.zeros_beside(param, (*batch, 1, columns), param.dtype),
        }

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        floor, smallest_scale = group["eps"]
        floor = wherry.finfo(param.dtype).eps if floor is None else floor
        step = state["step"].add_(1).to(_C.float64)
        blend = (step ** group["beta2_decay"]).to(param.dtype)
        rate = step.rsqrt().clamp(max=group["lr"])
        rate = rate * _root_mean_square(param).clamp(min=smallest_scale)
        if group["weight_decay"]:
            param.mul_(1 - group["lr"] * group["weight_decay"])
        if param.ndim < 2:
            variance = state["variance"].lerp_(grad * grad, blend).clone()
        else:
            rows, columns = (
                state[name].lerp_(grad.norm(dim=dim, keepdim=True) ** 2 / grad.shape[dim], blend)
                for name, dim in (("row_var", -1), ("col_var", -2))
            )
            variance = (rows * columns).div_(rows.mean(dim=-2, keepdim=True).clamp(min=floor))
        direction = variance.clamp_(min=floor * floor).rsqrt_().mul_(grad)
        rate = rate / (_root_mean_square(direction) / group["d"]).clamp(min=1.0)
        param.add_(direction.mul_(rate), alpha=1 if group["maximize"] else -1)
