"""Resilient backpropagation."""

from __future__ import annotations

from wherry._tensor import Tensor
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings, zeros_like


class Rprop(Optimizer):
    """Follows the gradient's sign, in steps that grow while it holds and shrink when it flips."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "etas": etas, "step_sizes": step_sizes, "foreach": foreach}
        flags = {"maximize": maximize, "capturable": capturable, "differentiable": differentiable}
        super().__init__(params, {**defaults, **flags})

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr")
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"Invalid eta values: {group['etas']}")

    def _new_state(self, param: Tensor, group: Group) -> State:
        return zeros_like(param, "prev", "step_size")

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        grad = -grad if group["maximize"] else grad
        sizes = state["step_size"].masked_fill_(state["step"].add_(1) == 1, group["lr"])
        agreement, (shrink, grow) = grad * state["prev"], group["etas"]
        factors = grad.new_ones(grad.shape).masked_fill(agreement < 0, shrink)
        sizes.mul_(factors.masked_fill(agreement > 0, grow)).clamp_(*group["step_sizes"])
        followed = state["prev"].copy_(grad.masked_fill(agreement < 0, 0))
        param.addcmul_(followed.sign(), sizes, value=-1)
