"""Checks gradients against finite differences."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any

from wherry import _C
from wherry._tensor import Tensor
from wherry.autograd.engine import grad


def _outputs(func: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    result = func(*inputs)
    return [
        out for out in (result if isinstance(result, tuple) else (result,)) if out.requires_grad
    ]


def _flat(tensors: Sequence[Tensor]) -> list[float]:
    return [value for tensor in tensors for value in tensor.detach().reshape(-1).tolist()]


def _analytic_rows(outputs: Sequence[Tensor], x: Tensor) -> list[list[float]]:
    return [
        _flat(grad(out.reshape(-1)[i], x, retain_graph=True, materialize_grads=True))
        for out in outputs
        for i in range(out.numel())
    ]


def _numeric_columns(
    evaluate: Callable[[], list[float]], x: Tensor, eps: float
) -> list[list[float]]:
    data, columns = x._untracked(), []
    for index in product(*map(range, x.shape)):
        value = data[index].item()
        data[index] = value + eps
        above = evaluate()
        data[index] = value - eps
        below = evaluate()
        data[index] = value
        columns.append([(a - b) / (2 * eps) for a, b in zip(above, below)])
    return columns


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether `func`'s gradients match central differences. The inputs should be float64."""
    given: Sequence[Any] = (inputs,) if isinstance(inputs, _C.TensorBase) else inputs
    checked = [i for i, x in enumerate(given) if isinstance(x, _C.TensorBase) and x.requires_grad]
    if not checked:
        raise ValueError("gradcheck: no input requires a gradient")
    for position in checked:
        rows = _analytic_rows(_outputs(func, given), given[position])
        columns = _numeric_columns(lambda: _flat(_outputs(func, given)), given[position], eps)
        for (i, row), (j, column) in product(enumerate(rows), enumerate(columns)):
            if abs(row[j] - column[i]) <= atol + rtol * abs(column[i]):
                continue
            if not raise_exception:
                return False
            raise RuntimeError(
                f"gradcheck: the derivative of output element {i} by element {j} of input "
                f"{position} is {row[j]}, and finite differences give {column[i]}"
            )
    return True


def set_detect_anomaly(mode: bool, check_nan: bool = True) -> AbstractContextManager[None]:
    """wherry does not look for NaN in backward, and warns if it is asked to."""
    if mode and check_nan:
        warnings.warn("set_detect_anomaly: wherry does not check gradients for NaN", stacklevel=2)
    return nullcontext()


detect_anomaly = functools.partial(set_detect_anomaly, True)
