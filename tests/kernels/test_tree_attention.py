"""Attention over trees and blocks, against its definition under a dense mask."""

import numpy as np
import pytest
from trees import TREES, leaves, tree_of

import wherry
import wherry.nn.functional as F

pytestmark = pytest.mark.usefixtures("set_threads")


def dense(q, k, v, ends, depths, queries, window, causal, softcap):
    index = np.arange(len(ends))
    seen = (index[:, None] >= index) & (index[:, None] < ends) if causal else ends[:, None] == ends
    if window:
        seen &= abs(depths[:, None] - depths) < window
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.transpose(2, 3) * q.shape[3] ** -0.5
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    hidden = wherry.from_numpy(~seen if queries is None else ~seen[queries])
    return scores.masked_fill(hidden, -np.inf).softmax(3) @ v


def check(branches, queries=None, window=None, causal=True, softcap=0.0, width=24, **more):
    dtype, tolerance = more.pop("precision", (wherry.float32, 2e-5))
    ends, depths = tree_of(branches)
    count = len(ends if queries is None else queries)
    wherry.manual_seed(0)
    sizes = [(count, 6), (len(ends), 2), (len(ends), 2), (count, 6)]
    *inputs, grad = (wherry.randn(1, *size, width).to(dtype).transpose(1, 2) for size in sizes)
    ours = [x.detach().requires_grad_() for x in inputs]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    chosen = None if queries is None else wherry.tensor(queries)
    options = {"queries": chosen, "window": window, "causal": causal, "softcap": softcap}
    out = F.tree_attention(*ours, wherry.from_numpy(ends), **options, **more)
    depths = more["positions"].numpy() if more else depths
    wanted = dense(*exact, ends, depths, queries, window, causal, softcap)
    out.backward(grad)
    wanted.backward(grad.double())
    for got, want in [(out, wanted), *((a.grad, b.grad) for a, b in zip(ours, exact))]:
        assert (got - want).abs().max() <= tolerance * max(want.abs().max(), 1)


@pytest.mark.parametrize("window", [None, 1, 40])
@pytest.mark.parametrize("name", TREES)
def test_tokens_see_their_ancestors(name, window):
    check(TREES[name], window=window)


@pytest.mark.parametrize("window", [None, 17])
def test_blocks_see_both_ways(window):
    check(TREES["short texts"], causal=False, window=window)
    check(TREES["packed"], causal=False, window=window)
    check(TREES["packed"], [0, 1, 131, 293], causal=False, window=window)


@pytest.mark.parametrize("queries", [[200], [100, 100, 100, 130, 323], [*range(90, 300, 2), 0, 0]])
@pytest.mark.parametrize("width", [24, 48])
def test_some_tokens_ask(queries, width):
    check(TREES["one prefix"], queries, width=width)
    check(TREES["one prefix"], queries, width=width, window=70, softcap=2.0)
    check(TREES["one prefix"], queries, width=width, precision=(wherry.bfloat16, 2e-2))


@pytest.mark.parametrize("precision", [(wherry.float32, 2e-5), (wherry.float64, 1e-12)])
def test_soft_cap(precision):
    check(TREES["nested"], softcap=0.8, precision=precision)


def test_the_window_is_measured_in_positions():
    check(leaves(150), window=30, positions=wherry.arange(150) * 3 + 5)
    shuffled = wherry.arange(150) * 67 % 150
    check(leaves(150), window=9, positions=shuffled)
    check(leaves(150), window=9, positions=shuffled, causal=False)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_any_number_of_threads(threads):
    wherry.set_num_threads(threads)
    check(TREES["one prefix"], width=64)


@pytest.mark.parametrize("options", [{}, {"causal": False}, {"window": 64}])
def test_tiles_that_nobody_sees_are_not_read(options):
    ends, _ = tree_of(leaves(256) if "window" in options else leaves(128, 128))
    q, k, v = wherry.ones(3, 1, 1, 256, 8)
    v[:, :, :128] = np.nan
    out = F.tree_attention(q, k, v, wherry.from_numpy(ends), **options)
    assert out[0, 0, 192:].isfinite().all()


@pytest.mark.parametrize("name", ["one prefix", "short texts"])
def test_backward_draws_the_same_dropout(name):
    wherry.manual_seed(0)
    ends = wherry.from_numpy(tree_of(TREES[name])[0])
    q = wherry.zeros(1, 1, len(ends), 8)
    v = wherry.eye(len(ends))[None, None].clone().requires_grad_()
    weights = F.tree_attention(q, q, v, ends, dropout_p=0.25)
    grad = wherry.randn(weights.shape)
    weights.backward(grad)
    wherry.testing.assert_close(v.grad, weights.detach().mT @ grad, atol=1e-4, rtol=1e-4)
    kept = weights.count_nonzero() / F.tree_attention(q, q, v, ends).count_nonzero()
    assert 0.73 < kept < 0.77


def test_one_plan_serves_every_tree():
    step = wherry.jit.to_static(lambda x, ends: F.tree_attention(x, x, x, ends))
    x = wherry.randn(1, 2, 5, 4)
    for ends in map(wherry.tensor, ([5, 5, 5, 5, 5], [5, 3, 3, 5, 5], [1, 2, 3, 4, 5])):
        assert step(x, ends).equal(F.tree_attention(x, x, x, ends))
    with pytest.raises(ValueError, match=r"ends\[1\] is 9"):
        step(x, wherry.tensor([5, 9, 5, 5, 5]))


@pytest.mark.parametrize(
    ("ends", "options", "message"),
    [
        ([3, 1, 3], {}, r"ends\[1\] is 1, but must be above 1"),
        ([2**40, 3, 3], {}, "at most the row's length, 3"),
        ([-1, 3, 3], {}, r"ends\[0\] is -1"),
        ([2, 3, 3], {}, "a subtree must end within"),
        ([3, 2, 3], {"causal": False}, "a block must have the same end"),
        ([3, 3], {}, r"ends must be int64\[3\]"),
        ([3.0, 3.0, 3.0], {}, r"ends must be int64\[3\]"),
        ([3, 3, 3], {"queries": [0, 1, 3]}, r"queries\[2\] is 3"),
        ([3, 3, 3], {"queries": [0, 1]}, r"queries must be int64\[3\]"),
        ([3, 3, 3], {"positions": [0, -1, 2]}, r"positions\[1\] is -1"),
        ([3, 3, 3], {"window": 0}, "window must be at least 1"),
        ([3, 3, 3], {"softcap": np.nan}, "softcap must be"),
    ],
)
def test_a_malformed_tree_is_refused(ends, options, message):
    x = wherry.ones(1, 1, 3, 4)
    options = {k: wherry.tensor(v) if isinstance(v, list) else v for k, v in options.items()}
    with pytest.raises((RuntimeError, ValueError, IndexError), match=message):
        F.tree_attention(x, x, x, wherry.tensor(ends), **options)
