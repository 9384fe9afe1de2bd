"""L-BFGS, after Nocedal and Wright. It reads the loss at each iteration, so suits eager mode."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import wherry
from wherry._tensor import Tensor
from wherry.optim.optimizer import Group, Optimizer, Params, State, check_settings

_DECREASE, _CURVATURE = 1e-4, 0.9  # Wolfe's two conditions.


class _Point(NamedTuple):
    """A place on the line that is searched."""

    step: float
    loss: float
    grad: Tensor
    slope: float


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where the cubic through two points and their slopes is least, within the bounds."""
    mean = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
    square = mean * mean - a.slope * b.slope
    root = math.copysign(math.sqrt(square), b.step - a.step) if square >= 0 else math.nan
    share = (b.slope + root - mean) / (b.slope - a.slope + 2 * root or math.nan)
    step = b.step - (b.step - a.step) * share
    return (low + high) / 2 if math.isnan(step) else min(max(step, low), high)


def _strong_wolfe(
    probe: Callable[[float], _Point], start: _Point, step: float, finest: float, probes: int
) -> _Point:
    """Goes out along the line until a minimum is enclosed, and then closes in on it."""

    def is_worse(point: _Point, than: _Point) -> bool:
        enough = start.loss + _DECREASE * point.step * start.slope
        return not point.loss <= enough or point.loss >= than.loss

    def is_flat(point: _Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    best, other = start, probe(step)
    while not is_worse(other, best):
        if is_flat(other) or probes <= 0:
            return other
        if other.slope >= 0:
            best, other = other, best
            break
        nearest = other.step + 0.01 * (other.step - best.step)
        best, other = other, probe(_cubic_minimum(best, other, nearest, other.step * 10))
        probes -= 1
    crowded = False
    for _ in range(probes):
        low, high = sorted((best.step, other.step))
        if high - low < finest:
            break
        step, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        # Twice in a row near an end is too little progress.
        near_an_end = not low + margin <= step <= high - margin
        moved = near_an_end and (crowded or step in (low, high))
        crowded = near_an_end and not moved
        point = probe(min(max(step, low + margin), high - margin) if moved else step)
        if is_worse(point, best):
            other = point
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best


class LBFGS(Optimizer):
    """Takes up to `max_iter` iterations in each `step(closure)`, on one group of parameters."""

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        limits = {"max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        ends = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, {"lr": lr, **limits, **ends, "line_search_fn": line_search_fn})
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")

    def _check_group(self, group: Group) -> None:
        check_settings(group, "lr")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(f"the only line search is 'strong_wolfe': {group['line_search_fn']!r}")

    def _direction(self, grad: Tensor, state: State) -> Tensor:
        """Remembers the last iteration, and multiplies by the inverse Hessian of the history."""
        changes, moves, inverses = (state.setdefault(n, []) for n in ("old_dirs", "old_stps", "ro"))
        if "d" in state:
            change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
            if (curvature := float(change @ move)) > 1e-10:
                for history, new in ((changes, change), (moves, move), (inverses, 1 / curvature)):
                    history.append(new)
                    del history[: -self.param_groups[0]["history_size"]]
                state["H_diag"] = curvature / (change @ change)
        direction, weights = -grad, []
        for change, move, inverse in reversed(list(zip(changes, moves, inverses))):
            weights.append(move @ direction * inverse)
            direction -= change * weights[-1]
        direction *= state.get("H_diag", 1)
        for change, move, inverse in zip(changes, moves, inverses):
            direction += move * (weights.pop() - change @ direction * inverse)
        state.update(d=direction, prev_flat_grad=grad)
        return direction

    @wherry.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` computes the loss and its gradients, and returns the loss."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure, which it calls several times")
        group = self.param_groups[0]
        params, state = group["params"], self.state[group["params"][0]]
        losses: list[Any] = []

        def evaluate() -> tuple[float, Tensor]:
            with wherry.enable_grad():
                losses.append(closure())
            state["func_evals"] = state.get("func_evals", 0) + 1
            grads = [p.new_zeros(p.shape) if p.grad is None else p.grad for p in params]
            return float(losses[-1]), wherry.cat([grad.flatten() for grad in grads])

        def move(step: float) -> None:
            for param, part in zip(params, (origin + state["d"] * step).split(sizes)):
                param.copy_(part.view(param.shape))

        def probe(step: float) -> _Point:
            move(step)
            loss, grad = evaluate()
            return _Point(step, loss, grad, float(grad @ state["d"]))

        sizes, least = [param.numel() for param in params], group["tolerance_change"]
        loss, grad = evaluate()
        for remaining in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            state["n_iter"] = state.get("n_iter", 0) + 1
            direction = self._direction(grad, state)
            start, longest = (
                _Point(0, loss, grad, float(grad @ direction)),
                float(direction.abs().max()),
            )
            cautious = min(1, 1 / float(grad.abs().sum())) if state["n_iter"] == 1 else 1
            state["t"] = step = group["lr"] * cautious
            if start.slope > -least:
                break
            origin = wherry.cat([param.flatten() for param in params])
            if group["line_search_fn"]:
                spare = group["max_eval"] - len(losses)
                step, loss, grad, _ = _strong_wolfe(probe, start, step, 1e-9 / longest, spare)
                state["t"] = step
                move(step)
            elif remaining:
                _, loss, grad, _ = probe(step)
            else:
                move(step)
            if len(losses) >= group["max_eval"] or longest * step <= least:
                break
            if abs(loss - start.loss) < least:
                break
        return losses[0]
