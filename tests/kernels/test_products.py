"""What the op table's samples do not reach: every route of a product, and its memory."""

from pathlib import Path

import numpy as np
import pytest
from products import QUIET

import wherry
from wherry import _C, _ops

SCRIPT = Path(__file__).with_name("products.py")


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"WHERRY_MAX_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"},
        {"WHERRY_MAX_CPU_ISA": "PORTABLE"},
        {"WHERRY_MATMUL": "pairs"},
        {"WHERRY_MATMUL": "onednn"},
        {"WHERRY_MATMUL": "onednn", "ONEDNN_MAX_CPU_ISA": "AVX2"},
    ],
    ids=lambda env: "-".join(env.values()) or "best",
)
def test_every_route_is_exact_on_small_integers(run_python, env):
    assert run_python(SCRIPT.read_text(), env={**env, **QUIET}) == "checked\n"


@pytest.mark.parametrize("dtype", [wherry.bfloat16, wherry.float16])
def test_frozen_narrow_weight_is_never_widened_whole(dtype, set_threads):
    set_threads(2)
    weight = wherry.ones(2048, 2048, dtype=dtype) * 0.5
    x = wherry.ones(8, 2048, requires_grad=True)
    wherry.memory.reset_peak()
    before = wherry.memory.allocated()
    _ops.linear(x, weight).sum().backward()
    assert wherry.memory.peak() - before < weight.nbytes / 4
    np.testing.assert_array_equal(x.grad.numpy(), 1024)


@pytest.mark.parametrize("threads", [2, 16, 64])
@pytest.mark.parametrize("inputs, outputs", [(768, 3072), (3072, 768), (768, 50257)])
def test_scratch_stays_small_on_many_threads(threads, inputs, outputs, set_threads):
    set_threads(threads)
    x, grad = wherry.empty(4096, inputs), wherry.empty(4096, outputs)
    weight = wherry.empty(outputs, inputs)
    for a, b in [(x, weight.T), (grad, weight), (grad.T, x)]:
        assert _C.infer_op("matmul", a, b)[1] <= (12 + 0.6 * threads) * 2**20


def test_shared_weight_adds_its_gradients_in_place(set_threads):
    set_threads(1)
    weight = wherry.ones(2048, 1024, requires_grad=True)
    x = wherry.ones(4, 1024)
    loss = sum(_ops.linear(x * scale, weight).sum() for scale in (1, 2, 3))
    wherry.memory.reset_peak()
    before = wherry.memory.allocated()
    loss.backward()
    assert wherry.memory.peak() - before < 1.2 * weight.nbytes
    np.testing.assert_array_equal(weight.grad.numpy(), 24)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("batch, size", [(37, 33), (3, 150)])
def test_batches_are_shared_among_threads(threads, batch, size, set_threads):
    set_threads(threads)
    a, b = np.random.default_rng(0).integers(-3, 4, (2, batch, size, size)).astype("f4")
    result = _ops.matmul(wherry.from_numpy(a), wherry.from_numpy(b).transpose(1, 2))
    np.testing.assert_array_equal(result.numpy(), a @ b.transpose(0, 2, 1))


def test_result_does_not_depend_on_which_thread_takes_a_block(set_threads):
    set_threads(3)
    a, b = wherry.randn(40, 900), wherry.randn(900, 2000)
    assert len({(a @ b).numpy().tobytes() for _ in range(5)}) == 1


def test_nan_stays_in_its_row_and_column():
    a, b = np.ones((13, 35), "f4"), np.ones((35, 19), "f4")
    a[4, 34] = b[0, 18] = np.nan
    result = _ops.matmul(wherry.from_numpy(a), wherry.from_numpy(b))
    np.testing.assert_array_equal(result.numpy(), a @ b)
