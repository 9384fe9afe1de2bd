"""The random ops have the right distributions, and depend on the draw and the position alone."""

import math

import pytest
import torch
from op_bridge import threads, to_torch, to_wherry

import wherry
from wherry import _C, _ops

COUNT = 100_003
FLOATS = [wherry.float32, wherry.float64]
OPS = {
    "uniform": lambda like, draw: _ops.uniform(like, -1.0, 3.0, draw),
    "normal": lambda like, draw: _ops.normal(like, 1.0, 2.0, draw),
    "bernoulli": lambda like, draw: _ops.bernoulli(like, 0.3, draw),
    "randint": lambda like, draw: _ops.randint(like, -3, 8, draw),
    "dropout": lambda like, draw: _ops.dropout(like + 1, 0.3, draw),
}


def draw(seed=0, offset=0):
    generator = _C.Generator().manual_seed(seed)
    generator.offset = offset
    return generator.draw()


def sample(name, dtype=wherry.float32, shape=(COUNT,), **stream):
    return to_torch(OPS[name](_C.zeros(shape, dtype), draw(**stream))).double()


def philox(counter, key):
    for _ in range(10):
        first, second = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        mixed = (second >> 32) ^ counter[1] ^ key[0], second, (first >> 32) ^ counter[3] ^ key[1]
        counter = [word & 0xFFFFFFFF for word in (*mixed, first)]
        key = key[0] + 0x9E3779B9, key[1] + 0xBB67AE85
    return counter


def test_the_stream_is_philox():
    assert philox([0] * 4, (0, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    values = _ops.uniform(_C.zeros([171], wherry.float32), 0.0, 1.0, draw(5 << 32 | 7, 9 << 32 | 3))
    for i, value in enumerate(values.tolist()):
        words = philox([i // 32 * 8 + i % 16 // 2, 0, 3, 9], (7, 5))
        assert value == (words[i % 32 // 16 * 2 + i % 2] >> 8) / 2**24


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "cdf"),
    [("uniform", lambda x: (x + 1) / 4), ("normal", lambda x: torch.special.ndtr((x - 1) / 2))],
)
def test_continuous_distributions_pass_kolmogorov_smirnov(name, cdf, dtype):
    quantiles = cdf(sample(name, dtype).sort().values)
    assert (quantiles - torch.arange(COUNT) / COUNT).abs().max() < 1.95 / math.sqrt(COUNT)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("bernoulli", {0: 0.7, 1: 0.3}),
        ("dropout", {0: 0.3, 1 / 0.7: 0.7}),
        ("randint", dict.fromkeys(range(-3, 8), 1 / 11)),
    ],
)
def test_discrete_distributions(name, shares, dtype):
    values, counts = sample(name, dtype).unique(return_counts=True)
    assert values.tolist() == pytest.approx(list(shares), rel=1e-7)
    assert (counts / COUNT).tolist() == pytest.approx(list(shares.values()), abs=0.005)


@pytest.mark.parametrize("name", OPS)
def test_neighbours_draws_and_seeds_are_uncorrelated(name):
    x = sample(name)
    rows = [x, x.roll(1), x.roll(16), x.roll(512), sample(name, seed=1), sample(name, offset=1)]
    assert torch.stack(rows).corrcoef()[0, 1:].abs().max() < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("name", OPS)
def test_an_element_depends_on_its_position_alone(name):
    with threads(1):
        alone = sample(name)
    with threads(3):
        assert torch.equal(sample(name), alone)
    assert torch.equal(sample(name, shape=(7, 11)).flatten(), alone[:77])


@pytest.mark.parametrize("dtype", [wherry.bfloat16, wherry.float16, wherry.float32], ids=str)
def test_uniform_never_reaches_its_upper_bound(dtype):
    values = to_torch(_ops.uniform(_C.zeros([COUNT], dtype), 4096.0, 4128.0, draw()))
    assert values.min() == 4096 and values.max() < 4128


@pytest.mark.parametrize("bounds", [(1, 0), (0, math.inf), (math.nan, 1), (-3e38, 3e38)])
def test_uniform_refuses_a_range_that_it_cannot_fill(bounds):
    with pytest.raises(RuntimeError, match="uniform"):
        _ops.uniform(_C.zeros([3], wherry.float32), *bounds)


def test_randint_is_even_over_a_range_near_the_width_of_int64():
    low, high = -(2**62), 2**63 - 1
    values = to_torch(_ops.randint(_C.zeros([COUNT], wherry.int64), low, high, draw()))
    assert (values < 0).double().mean() == pytest.approx(1 / 3, abs=0.005)
    assert (values % 3 == 0).double().mean() == pytest.approx(1 / 3, abs=0.005)


@pytest.mark.parametrize("p", [0.0, 1.0])
def test_certain_probabilities(p):
    x = to_wherry(torch.full((COUNT,), 2.0))
    assert to_torch(_ops.dropout(x, p)).unique().tolist() == [2 * (1 - p)]
    assert to_torch(_ops.bernoulli(x, p)).unique().tolist() == [p]
