"""Products of matrices and vectors."""

from __future__ import annotations

from wherry import _C, _ops
from wherry._tensor import autocast
from wherry._tensor.functions._common import (
    in_place,
    length_of,
    require_ndim,
)
from wherry._tensor.tensor import Tensor


def _matrices(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    # The planner knows `linear` best: it fuses it with a loss, and its gradient folds the batch.
    plain = b.ndim == 2 and a.dtype is b.dtype and a.shape[-1] == b.shape[0]
    if plain and a.dtype.is_floating_point:
        if addend is None:
            return _ops.linear(a, _ops.transpose(b, 0, 1))
        if addend.shape == b.shape[1:] and addend.dtype is a.dtype:
            return _ops.linear(a, _ops.transpose(b, 0, 1), addend)
    return _ops.matmul(a, b, addend)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    if autocast.state.dtype is not None:
        input, other = autocast.lower(input), autocast.lower(other)
    if input.ndim >= 2 and other.ndim >= 2:
        return _matrices(input, other)
    if input.ndim == 0 or other.ndim == 0:
        raise RuntimeError(
            f"matmul: both need a dimension: {list(input.shape)}, {list(other.shape)}"
        )
    if other.ndim > 1:
        return _matrices(input.unsqueeze(0), other).squeeze(-2)
    return matmul(input, other.unsqueeze(1)).squeeze(-1)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    require_ndim("mm", 2, input, mat2)
    return matmul(input, mat2)


def _require_batches(name: str, a: Tensor, b: Tensor) -> None:
    require_ndim(name, 3, a, b)
    if len(a) != len(b):
        raise RuntimeError(f"{name}: the batches differ: {list(a.shape)} and {list(b.shape)}")


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _require_batches("bmm", input, mat2)
    return matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    require_ndim("mv", 2, input)
    require_ndim("mv", 1, vec)
    return matmul(input, vec)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    require_ndim("dot", 1, input, tensor)
    return matmul(input, tensor)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    return dot(input, other)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    require_ndim("outer", 1, input, vec2)
    return input.unsqueeze(1) * vec2


ger = outer


def _blend(start: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """`beta * start + alpha * product`, where a beta of zero hides even a NaN."""
    start = start.expand(product.shape)
    kept = start.masked_fill(_ops.full((), True, _C.bool), 0) if beta == 0 else start
    return _ops.add(kept if beta in (0, 1) else kept * beta, product, alpha)


def _added(start: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    if autocast.state.dtype is not None:
        start, a, b = autocast.lower(start), autocast.lower(a), autocast.lower(b)
    if beta == 1 and alpha == 1:
        return _matrices(a, b, start)
    return _blend(start, _matrices(a, b), beta, alpha)


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    require_ndim("addmm", 2, mat1, mat2)
    return _added(input, mat1, mat2, beta, alpha)


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    _require_batches("baddbmm", batch1, batch2)
    return _added(input, batch1, batch2, beta, alpha)


def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    _require_batches("addbmm", batch1, batch2)
    return _added(input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _blend(input, mv(mat, vec), beta, alpha)


def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _blend(input, outer(vec1, vec2), beta, alpha)


addmm_, baddbmm_, addbmm_ = in_place(addmm), in_place(baddbmm), in_place(addbmm)
addmv_, addr_ = in_place(addmv), in_place(addr)


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else 0
    if input.ndim != other.ndim or length_of(input, dim) != 3 or length_of(other, dim) != 3:
        raise RuntimeError(f"cross: dimension {dim} must have size 3 in both tensors")
    return input.roll(-1, dim) * other.roll(1, dim) - input.roll(1, dim) * other.roll(-1, dim)


def kron(input: Tensor, other: Tensor) -> Tensor:
    ndim = max(input.ndim, other.ndim)
    left, right = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (input, other))
    blocks = input.reshape([n for size in left for n in (size, 1)])
    inner = other.reshape([n for size in right for n in (1, size)])
    return (blocks * inner).reshape([a * b for a, b in zip(left, right)])


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise RuntimeError(f"cdist: cannot compare {list(x1.shape)} and {list(x2.shape)} at p={p}")
    # Beyond a few rows, all the differences would take far more memory than their norms.
    large = max(x1.shape[-2], x2.shape[-2]) > 25
    if p == 2 and large and compute_mode != "donot_use_mm_for_euclid_dist":
        lengths = x1.square().sum(-1, keepdim=True) + x2.square().sum(-1).unsqueeze(-2)
        return lengths.sub(x1 @ x2.mT, alpha=2).clamp(min=1e-30).sqrt()
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)
