"""The delta rule and the short convolution on trees, against a loop over each example's tokens."""

import numpy as np
import pytest
from trees import TREES, leaves, tree_of

import wherry
import wherry.nn.functional as F
from wherry.testing import assert_close

pytestmark = pytest.mark.usefixtures("set_threads")


def follow(depths, first, advance):
    """Each token's result, and the last state. advance(token, state) gives both for one token."""
    states, results = [first], []
    for token, depth in enumerate(depths):
        result, state = advance(token, states[depth])
        states[depth + 1 :] = [state]
        results.append(result)
    return wherry.stack(results, 1), states[-1]


def delta_loop(q, k, v, log_decay, beta, depths):
    sharing = v.shape[2] // k.shape[2]
    q, k = (x * (x.square().sum(3, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    q, k = (x.repeat_interleave(sharing, 2)[..., None] for x in (q * k.shape[3] ** -0.5, k))

    def advance(t, state):
        state = state * log_decay[:, t, :, None, None].exp()
        update = beta[:, t, :, None] * (v[:, t] - (k[:, t] * state).sum(2))
        state = state + k[:, t] * update[:, :, None]
        return (q[:, t] * state).sum(2), state

    return follow(depths, v.new_zeros(len(v), v.shape[2], k.shape[3], v.shape[3]), advance)


def conv_loop(x, weight, bias, depths):
    def advance(t, state):
        window = wherry.cat([state, x[:, t, None]], 1)
        return (window * weight.T).sum(1) + bias, window[:, 1:]

    return follow(depths, x.new_zeros(len(x), weight.shape[1] - 1, x.shape[2]), advance)


def delta_inputs(length, forgets=0.1):
    q, k, v = wherry.randn(2, length, 2 * 2 * 19 + 4 * 21).split([38, 38, 84], 2)
    heads = (q.unflatten(2, (2, 19)), k.unflatten(2, (2, 19)), v.unflatten(2, (4, 21)))
    return (*heads, wherry.rand(2, length, 4) * -forgets, wherry.rand(2, length, 4))


def conv_inputs(length):
    return wherry.randn(2, length, 80)[..., :70], wherry.randn(70, 4), wherry.randn(70)


LAYERS = {
    "delta rule": (F.gated_delta_rule, delta_loop, delta_inputs),
    "convolution": (F.causal_conv, conv_loop, conv_inputs),
}


def check(function, loop, inputs, depths, tolerance):
    ours = [x.detach().requires_grad_() for x in inputs]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    results = function(*ours, positions=wherry.from_numpy(depths))
    wanted = loop(*exact, depths)
    grad = wherry.randn_like(results[0])
    results[0].backward(grad)
    wanted[0].backward(grad.double())
    for got, want in zip([*results, *(x.grad for x in ours)], [*wanted, *(x.grad for x in exact)]):
        assert (got - want).abs().max() <= tolerance * want.abs().max()


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("layer", LAYERS)
def test_each_token_follows_its_own_ancestors(layer, tree):
    function, loop, make = LAYERS[layer]
    depths = tree_of(TREES[tree])[1]
    check(function, loop, make(len(depths)), depths, 2e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(wherry.float64, 1e-11), (wherry.bfloat16, 1e-2)])
@pytest.mark.parametrize("layer", LAYERS)
def test_other_floats(layer, dtype, tolerance):
    function, loop, make = LAYERS[layer]
    depths = tree_of([(50, leaves(3, 50))])[1]
    check(function, loop, [x.to(dtype) for x in make(len(depths))], depths, tolerance)


def test_a_state_that_is_forgotten_at_once():
    inputs = delta_inputs(100, forgets=30)
    inputs[3][:, 7] = -np.inf
    check(F.gated_delta_rule, delta_loop, inputs, np.arange(100), 2e-5)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_row_goes_on_from_a_state(layer):
    function, _, make = LAYERS[layer]
    inputs = make(120)
    whole, last = function(*inputs)
    state = wherry.randn_like(last)  # Position 0 must ignore it.
    for begin, end in [(0, 1), (1, 2), (2, 110), (110, 120)]:
        part = [x[:, begin:end] if x.ndim > 2 else x for x in inputs]
        positions = wherry.arange(begin, end) if begin != 2 else None
        out, state = function(*part, positions=positions, state=state)
        assert_close(out, whole[:, begin:end], atol=1e-5, rtol=1e-4)
    assert_close(state, last, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("positions", [[0, 2, 3], [-1, 0, 1], [5, 6, 4], [0, 1, -(2**63)]])
@pytest.mark.parametrize("layer", LAYERS)
def test_positions_of_no_tree_are_refused(layer, positions):
    function, _, make = LAYERS[layer]
    with pytest.raises(ValueError, match="neither is 0 nor follows"):
        function(*make(3), positions=wherry.tensor(positions))
