"""Checks attention over several tiles against its definition, in NumPy. Also runs as a script."""

from dataclasses import dataclass

import numpy as np

import wherry
from wherry import _ops


@dataclass
class Case:
    batch: int = 1
    heads: int = 2
    key_heads: int = 2
    queries: int = 150
    keys: int = 150
    width: int = 24
    value_width: int = 24
    diagonal: int | None = None  # None if not causal.
    mask: tuple | None = None  # The shape of an additive mask, or of a bool one if `hides`.
    hides: bool = False
    threads: int = 2


CASES = {
    "causal": Case(queries=280, keys=280, width=64, value_width=64, diagonal=0),
    "grouped": Case(heads=6, key_heads=3, diagonal=0),
    "one head on three threads": Case(heads=1, key_heads=1, queries=450, diagonal=0, threads=3),
    "after a prefix": Case(queries=70, keys=270, diagonal=200, value_width=83),
    "first queries see nothing": Case(diagonal=-70),
    "one query": Case(heads=4, queries=1, keys=301, width=7),
    "hidden tiles": Case(batch=2, queries=130, keys=290, mask=(130, 290), hides=True),
    "padding": Case(batch=3, mask=(3, 1, 1, 150), hides=True, diagonal=0),
    "bias for each head": Case(batch=3, heads=4, mask=(4, 150, 150), diagonal=0),
    "bias for each row": Case(batch=3, mask=(3, 1, 150, 150), threads=3),
    "bias for each key": Case(batch=2, mask=(150,)),
    "no keys": Case(keys=0),
    "no queries": Case(queries=0),
}


def reference(case, q, k, v, mask, grad, scale):
    """The result, and the gradients of q, k, v and the scores."""
    sharing = case.heads // case.key_heads
    k, v = k.repeat(sharing, 1), v.repeat(sharing, 1)
    scores = scale * q @ k.swapaxes(2, 3)
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if case.hides else mask
    if case.diagonal is not None:
        scores += np.where(np.tri(case.queries, case.keys, case.diagonal), 0, -np.inf)
    weights = np.exp(scores)
    weights /= np.maximum(weights.sum(3, keepdims=True), 1e-300)
    out = weights @ v
    ds = weights * (grad @ v.swapaxes(2, 3) - (grad * out).sum(3, keepdims=True))
    shared = (scale * ds.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ grad)
    dk, dv = (x.reshape(case.batch, case.key_heads, sharing, *x.shape[2:]).sum(2) for x in shared)
    return out, scale * ds @ k, dk, dv, ds


def check(case, dtype, tolerance):
    rng = np.random.default_rng(0)
    wherry.set_num_threads(case.threads)

    def sample(*shape):
        return wherry.from_numpy(rng.standard_normal(shape)).to(dtype)

    def heads(count, length, width):
        return sample(case.batch, length, count, width).transpose(1, 2).requires_grad_()

    q = heads(case.heads, case.queries, case.width)
    k = heads(case.key_heads, case.keys, case.width)
    v = heads(case.key_heads, case.keys, case.value_width)
    grad = sample(case.batch, case.heads, case.queries, case.value_width)
    mask = None
    if case.hides:
        visible = rng.random(case.mask) < 0.7
        visible[..., :100] = False
        mask = wherry.from_numpy(visible)
    elif case.mask:
        mask = sample(*case.mask).requires_grad_()
    scale = case.width**-0.5
    out = _ops.attention(q, k, v, mask, scale, case.diagonal is not None, case.diagonal or 0, 0)[0]
    out.backward(grad)

    def values(x):
        return None if x is None else x.detach().double().numpy()

    *expected, ds = reference(case, *map(values, (q, k, v, mask, grad)), scale)
    results = [out, q.grad, k.grad, v.grad]
    if case.mask and not case.hides:
        padded = (1, 1, 1, *case.mask)[-4:]
        expected.append(ds.sum(tuple(d for d in range(4) if padded[d] == 1)).reshape(case.mask))
        results.append(mask.grad)
    for result, wanted in zip(results, expected, strict=True):
        allowed = tolerance * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(values(result), wanted, rtol=0, atol=allowed, err_msg=str(case))


if __name__ == "__main__":
    for each in CASES.values():
        check(each, wherry.float32, 1e-5)
    print("checked")
