"""Attention at sizes that span tiles and threads."""

from pathlib import Path

import attention_cases
import numpy as np
import pytest
from products import QUIET

import wherry
import wherry.nn.functional as F
from wherry import _ops

pytestmark = pytest.mark.usefixtures("set_threads")


@pytest.mark.parametrize(
    "dtype, tolerance", [(wherry.float32, 1e-5), (wherry.float64, 1e-12), (wherry.bfloat16, 2e-2)]
)
@pytest.mark.parametrize("name", attention_cases.CASES)
def test_matches_the_definition(name, dtype, tolerance):
    attention_cases.check(attention_cases.CASES[name], dtype, tolerance)


@pytest.mark.parametrize("isa", ["AVX2", "PORTABLE"])
def test_narrower_vectors(run_python, isa):
    env = {"WHERRY_MAX_CPU_ISA": isa, **QUIET}
    assert run_python(Path(attention_cases.__file__).read_text(), env=env) == "checked\n"


def dropped_weights(length, grad):
    """With the identity for values, the result is the weights themselves."""
    wherry.manual_seed(3)
    q = wherry.zeros(1, 2, length, 8)
    v = wherry.eye(length).expand(1, 2, length, length).clone().requires_grad_()
    weights = F.scaled_dot_product_attention(q, q, v, dropout_p=0.25)
    weights.backward(wherry.from_numpy(grad))
    return weights.detach().numpy(), v.grad.numpy()


def test_dropout_is_the_same_in_backward_and_on_any_threads(set_threads):
    grad = np.random.default_rng(0).standard_normal((1, 2, 200, 200), dtype="f4")
    set_threads(1)
    weights, dv = dropped_weights(200, grad)
    kept = weights > 0
    assert kept.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(weights[kept], 1 / 200 / 0.75, rtol=1e-5)
    assert len({row.tobytes() for row in kept.reshape(400, 200)}) == 400
    np.testing.assert_allclose(dv, weights.swapaxes(2, 3) @ grad, atol=1e-6)
    set_threads(3)
    np.testing.assert_array_equal(dropped_weights(200, grad)[0], weights)


def test_scores_never_exist_whole(set_threads):
    set_threads(2)
    length = 4096
    q, k, v = (wherry.randn(1, 1, length, 16, requires_grad=True) for _ in range(3))
    wherry.memory.reset_peak()
    before = wherry.memory.allocated()
    F.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()
    assert wherry.memory.peak() - before < length * length * 4 / 16


def test_joining_heads_copies_nothing():
    q = wherry.randn(2, 9, 3, 4).transpose(1, 2).requires_grad_()
    out = F.scaled_dot_product_attention(q, q, q)
    assert out.transpose(1, 2).is_contiguous()
    (dq,) = wherry.autograd.grad(out, q, wherry.ones(2, 3, 9, 4))
    assert dq.transpose(1, 2).is_contiguous()


def test_large_scores_do_not_overflow():
    k = wherry.arange(200.0).view(1, 1, 200, 1) * 100
    q = wherry.tensor([1.0, -1.0]).view(1, 1, 2, 1)
    out = _ops.attention(q, k, k, None, 1.0, False, 0, 0.0)[0]
    assert out.flatten().tolist() == [19900, 0]


def test_nan_in_a_key_reaches_only_the_queries_that_see_it():
    q, k = wherry.ones(1, 1, 130, 4), wherry.ones(1, 1, 130, 4)
    k[0, 0, 100, 0] = float("nan")
    out = F.scaled_dot_product_attention(q, k, q, is_causal=True).numpy()
    np.testing.assert_array_equal(np.isnan(out[0, 0, :, 0]), np.arange(130) >= 100)
