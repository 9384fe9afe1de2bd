"""Muon: momentum, made nearly orthogonal."""

from __future__ import annotations

import math

from wherry import _C
from wherry._tensor import Tensor
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings


def _rounded(x: Tensor) -> Tensor:
    """PyTorch iterates in bfloat16. This has its values, at the speed of float32 on any CPU."""
    return x.bfloat16().float()


def _orthogonalized(update: Tensor, group: Group) -> Tensor:
    """By Newton and Schulz's iteration, on the side that makes the smaller square."""
    a, b, c = group["ns_coefficients"]
    is_tall = update.shape[0] > update.shape[1]
    x = _rounded(update.T if is_tall else update)
    x = _rounded(x / _rounded(x.norm()).clamp(min=group["eps"]))
    for _ in range(group["ns_steps"]):
        gram = _rounded(x @ x.T)
        x = _rounded(x.addmm(_rounded(gram.addmm(gram, gram, beta=b, alpha=c)), x, beta=a))
    return x.T if is_tall else x


class Muon(Optimizer):
    """For the matrices of hidden layers. Give the other parameters to AdamW."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        rates = {"lr": lr, "weight_decay": weight_decay, "adjust_lr_fn": adjust_lr_fn}
        iteration = {"ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps}
        super().__init__(params, {**rates, "momentum": momentum, "nesterov": nesterov, **iteration})

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "weight_decay", "momentum")
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn {group['adjust_lr_fn']!r} is not supported")
        for param in group["params"]:
            if param.ndim != 2:
                raise ValueError(f"Muon takes only 2D parameters, and one is {list(param.shape)}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return {"momentum_buffer": _C.zeros_beside(param, param.shape, param.dtype)}

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        mean = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        update = grad.lerp(mean, group["momentum"]) if group["nesterov"] else mean
        rows, columns = param.shape
        scale = math.sqrt(max(1, rows / columns))
        if group["adjust_lr_fn"] == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        param.mul_(1 - group["lr"] * group["weight_decay"])
        param.add_(_orthogonalized(update, group), alpha=-group["lr"] * scale)
