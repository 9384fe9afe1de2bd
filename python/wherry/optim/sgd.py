"""Stochastic gradient descent."""

from __future__ import annotations

from wherry import _C, _ops
from wherry._tensor import Tensor
from wherry.optim._copies import Copies
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings


class SGD(Optimizer):
    """Gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "momentum", "weight_decay")
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"] != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")

    def _new_state(self, param: Tensor, group: Group) -> State:
        if group["momentum"] == 0:
            return {}
        state = {"momentum_buffer": _C.zeros_beside(param, param.shape, param.dtype)}
        if group["dampening"] != 0:  # The first step is not dampened, so it must be recognized.
            state["step"] = _C.zeros_beside(param, (), _C.float32)
        return state

    def _restored(
        self, param: Tensor, group: Group, number: int, entries: State, copies: Copies
    ) -> State:
        # PyTorch counts no steps: that it has a buffer means that the first is over.
        counted = {"step": 1} if group["dampening"] != 0 else {}
        return super()._restored(param, group, number, counted | entries, copies)

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        lr, decay, maximize = group["lr"], group["weight_decay"], group["maximize"]
        if group["momentum"] == 0:
            _ops.sgd_update_(param, grad, None, lr, decay, maximize)
            return
        step = state.get("step")
        if step is not None:
            _ops.add_(step, 1)
        velocity, momentum = state["momentum_buffer"], (group["momentum"], group["dampening"])
        _ops.momentum_update_(
            param, grad, velocity, step, None, lr, *momentum, decay, group["nesterov"], maximize
        )
