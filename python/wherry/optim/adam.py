"""Adam and its variants."""

from __future__ import annotations

from wherry import _C, _ops
from wherry._tensor import Tensor
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like

_BLOCK = 256  # Elements that share a scale in `adam8bit_update`.
_SMALLEST_QUANTIZED = 4096  # Biases and norms save next to nothing, and suffer most.


class Adam(Optimizer):
    """Adam. Weight decay is added to the gradient unless it is decoupled."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers in [0, 1), not {group['betas']}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        largest = ["max_exp_avg_sq"] if group["amsgrad"] else []
        return zeros_like(param, "exp_avg", "exp_avg_sq", *largest)

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        step = _ops.add_(state["step"], 1)
        beta1, beta2 = group["betas"]
        settings = (
            group["lr"],
            beta1,
            beta2,
            group["eps"],
            group["weight_decay"],
            group["decoupled_weight_decay"],
            group["maximize"],
        )
        if "exp_avg" not in state:
            first = state["exp_avg_codes"], state["exp_avg_scales"]
            second = state["exp_avg_sq_codes"], state["exp_avg_sq_scales"]
            _ops.adam8bit_update_(
                param, grad, *first, *second, step, None, *settings[:5], settings[6]
            )
        elif group["amsgrad"]:
            moments = state["exp_avg"], state["exp_avg_sq"], state["max_exp_avg_sq"]
            _ops.amsgrad_update_(param, grad, *moments, step, None, *settings)
        else:
            average, square = state["exp_avg"], state["exp_avg_sq"]
            _ops.adam_update_(param, grad, average, square, step, None, *settings)


class AdamW(Adam):
    """Adam with decoupled weight decay."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )


class AdamW8bit(AdamW):
    """AdamW whose moments take a byte an element, and a scale for each block of 256.

    Parameters of fewer than 4,096 elements keep ordinary moments.
    """

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["amsgrad"]:
            raise NotImplementedError("AdamW8bit does not support amsgrad=True")

    def _new_state(self, param: Tensor, group: Group) -> State:
        if param.numel() < _SMALLEST_QUANTIZED:
            return super()._new_state(param, group)
        state = zeros_like(param)
        blocks = -(-param.numel() // _BLOCK)
        for moment in ("exp_avg", "exp_avg_sq"):
            state[f"{moment}_codes"] = _C.zeros_beside(param, param.shape, _C.uint8)
            state[f"{moment}_scales"] = _C.zeros_beside(param, (blocks,), _C.float32)
        return state
