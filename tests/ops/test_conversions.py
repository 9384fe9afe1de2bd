"""Copies between any layouts and dtypes give PyTorch's bits."""

import itertools
import math
import random

import pytest
import torch
from op_bridge import identical, memory_of, threads, to_torch, to_wherry, wherry_dtype
from op_samples import DTYPES, Sampler

from wherry import _ops


def cast(x, dtype):
    return to_torch(_ops.cast(to_wherry(x), wherry_dtype(dtype)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
def test_every_16_bit_float_widens_and_every_tie_rounds_to_even(dtype, step):
    halves = torch.arange(-(2**15), 2**15).short().view(dtype)
    assert identical(cast(halves.repeat_interleave(step)[::step], torch.float32), halves.float())
    ties = ((halves.double() + halves.double().roll(1)) / 2).float()
    near = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), ties * 1e3])
    assert identical(cast(near.repeat_interleave(step)[::step], dtype), near.to(dtype))


def test_every_pair_of_dtypes():
    floats = torch.tensor([0.0, -0.0, 0.4, -0.6, 1.5, 127.9, 255.0, 300.0, -1000.25]).repeat(5)
    integers = torch.tensor([0, 1, -1, 255, 256, 2**24 + 1, 2**31, -(2**40) - 3]).repeat(5)
    for source, target in itertools.product(DTYPES.values(), repeat=2):
        x = (floats if source.is_floating_point else integers).to(source)
        for view in (x, x[::3], x[3:4].expand(37)):
            assert identical(cast(view, target), view.to(target)), (source, target)
    assert cast(torch.tensor([math.nan, math.inf, 1e-30]), torch.bool).all()


@pytest.mark.parametrize(
    ("dtype", "held", "refused"),
    [(torch.uint8, 255, 256), (torch.int32, -(2**31), math.nan), (torch.float16, -math.inf, -1e9)],
)
def test_full_refuses_a_value_that_overflows(dtype, held, refused):
    assert _ops.full([], held, wherry_dtype(dtype)).item() == held
    with pytest.raises(RuntimeError, match="without overflow"):
        _ops.full([], refused, wherry_dtype(dtype))


def random_layout(rng, sampler, shape, may_broadcast):
    """A tensor that broadcasts to `shape`, with its dimensions in any order and maybe gaps."""
    if may_broadcast and rng.random() < 0.5:
        shape = [n if rng.random() < 0.6 else 1 for n in shape][rng.randint(0, len(shape)) :]
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 1, 1, 2]) for _ in shape]
    whole = sampler.randn(*(shape[d] * steps[d] + rng.choice([0, 0, 1]) for d in order))
    whole = whole.permute([order.index(d) for d in range(len(shape))])
    return whole[tuple(slice(0, n * step, step) for n, step in zip(shape, steps))]


@pytest.mark.parametrize("seed", range(4))
def test_random_layouts_and_mixed_dtypes(seed):
    rng = random.Random(seed)
    for _ in range(60):
        shape = rng.choices([1, 2, 3, 8, 17, 64, 67, 300, 1100], k=rng.randint(0, 4))
        while math.prod(shape) > 80_000:
            shape.pop()
        dtypes = rng.choices(list(DTYPES.values()), k=3)
        if rng.random() < 0.5:
            dtypes = [rng.choice([torch.float32, torch.bfloat16])] * 3
        target, a, b = (
            random_layout(rng, Sampler(dtype, rng.random()), shape, i > 0)
            for i, dtype in enumerate(dtypes)
        )
        about = [(t.dtype, t.shape, t.stride()) for t in (target, a, b)]
        x, y, out = to_wherry(a), to_wherry(b), to_wherry(target)
        with threads(rng.randint(1, 3)):
            assert identical(to_torch(_ops.maximum(x, y)), torch.maximum(a, b)), about
            assert identical(to_torch(_ops.lt(x, y)), a < b), about
            _ops.copy_(out, x)
            _ops.maximum_(out, _ops.cast(y, out.dtype))
        target.copy_(torch.maximum(target.copy_(a), b.to(target.dtype)))
        whole = _ops.as_strided(out, memory_of(target).shape, [1], 0)
        assert identical(to_torch(whole), memory_of(target)), about
