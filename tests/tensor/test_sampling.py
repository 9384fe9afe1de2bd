"""Random tensors have the right distribution, and follow their seed."""

import math

import pytest

import wherry

N = 20_000
# A draw of N values, with its mean and its standard deviation.
DRAWS = {
    "rand": (lambda: wherry.rand(N), 0.5, math.sqrt(1 / 12)),
    "randn_like": (lambda: wherry.randn_like(wherry.empty(N)), 0, 1),
    "randint": (lambda: wherry.randint(2, 5, (N,)), 3, math.sqrt(2 / 3)),
    "randint_like": (lambda: wherry.randint_like(wherry.empty(N), 2), 0.5, 0.5),
    "normal": (lambda: wherry.normal(wherry.ones(N), 3.0), 1, 3),
    "bernoulli": (lambda: wherry.bernoulli(wherry.full((N,), 0.2)), 0.2, 0.4),
    "dropout": (lambda: wherry.dropout(wherry.ones(N), 0.5, True), 1, 1),
    "random_": (lambda: wherry.empty(N).random_(2), 0.5, 0.5),
    "exponential_": (lambda: wherry.empty(N).exponential_(2), 0.5, 0.5),
    "geometric_": (lambda: wherry.empty(N).geometric_(0.5), 2, math.sqrt(2)),
    "log_normal_": (lambda: wherry.empty(N).log_normal_(1, 2).log(), 1, 2),
    "cauchy_": (lambda: wherry.empty(N).cauchy_().atan(), 0, math.pi / math.sqrt(12)),
    "with replacement": (lambda: wherry.tensor([1.0, 0, 4, 0]).multinomial(N, True), 1.6, 0.8),
    "without": (lambda: wherry.tensor([1.0, 0, 4]).expand(N, 3).multinomial(2)[:, 0], 1.6, 0.8),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_moments_and_follow_the_seed(name):
    draw, mean, deviation = DRAWS[name]
    wherry.manual_seed(1)
    values = draw()
    assert values.double().mean().item() == pytest.approx(mean, abs=0.04 * deviation)
    assert values.double().std().item() == pytest.approx(deviation, rel=0.05)
    assert not draw().equal(values)
    wherry.manual_seed(1)
    assert wherry.to_static(draw)().equal(values)


def test_a_generator_leaves_the_default_stream_alone():
    state = wherry.get_rng_state()
    order = wherry.randperm(50, generator=wherry.Generator().manual_seed(3))
    assert sorted(order.tolist()) == list(range(50)) != order.tolist()
    with wherry.random.fork_rng():
        wherry.rand(1)
    assert wherry.get_rng_state().equal(state)


@pytest.mark.parametrize("weights", [[0.0, 0.0], [1.0, -1.0], [1.0, math.nan]])
def test_multinomial_refuses_what_is_no_distribution(weights):
    with pytest.raises(RuntimeError, match="weights"):
        wherry.tensor(weights).multinomial(1)
