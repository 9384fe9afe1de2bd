"""Products in 16-bit integers, and products of quantized weights."""

from pathlib import Path

import numpy as np
import pytest
from products import QUIET

import wherry
from wherry import _C, _ops

SCRIPT = Path(__file__).with_name("rounded_products.py")
Q8_0, Q4_0 = 8, 2


@pytest.fixture
def set_precision():
    yield wherry.set_float32_matmul_precision
    wherry.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"WHERRY_MAX_CPU_ISA": "AVX512_CORE"},
        {"WHERRY_MAX_CPU_ISA": "AVX2_VNNI"},
        {"WHERRY_MAX_CPU_ISA": "AVX2", "WHERRY_MATMUL": "pairs"},
        {"WHERRY_MAX_CPU_ISA": "PORTABLE"},
    ],
    ids=lambda env: "-".join(env.values()) or "best",
)
def test_every_route_is_within_its_rounding(run_python, env):
    assert run_python(SCRIPT.read_text(), env={**env, **QUIET}) == "checked\n"


def test_setting_is_kept_and_small_products_ignore_it(set_precision):
    a = wherry.randn(40, 40)
    assert wherry.get_float32_matmul_precision() == "highest"
    exact = a @ a
    for precision in ("high", "medium"):
        set_precision(precision)
        assert wherry.get_float32_matmul_precision() == precision
        assert wherry.equal(a @ a, exact)


def test_each_recorded_op_keeps_the_precision_of_its_call(set_precision):
    def products(a, first, second):
        set_precision(first)
        left = a @ a
        set_precision(second)
        right = a @ a.T
        set_precision(first)
        return left, right

    a = wherry.randn(128, 128)
    static = wherry.jit.to_static(products)
    orders = [("high", "highest"), ("highest", "high"), ("highest", "highest")]
    results = [products(a, *order) for order in orders]
    assert not wherry.equal(results[0][0], results[2][0])
    for order, expected in zip(orders, results):
        assert all(map(wherry.equal, static(a, *order), expected))


def test_integer_result_is_the_same_on_any_number_of_threads(set_precision, set_threads):
    set_precision("high")
    a, b = wherry.randn(300, 1100), wherry.randn(1100, 150)
    results = set()
    for threads in (1, 2, 7, 16):
        set_threads(threads)
        results.add((a @ b).numpy().tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("threads, most", [(2, 3), (16, 14), (64, 24)])
def test_integer_scratch_stays_small(threads, most, set_precision, set_threads):
    set_precision("high")
    set_threads(threads)
    x, grad, weight = wherry.empty(4096, 768), wherry.empty(4096, 50257), wherry.empty(50257, 768)
    for a, b in [(x, weight.T), (grad, weight), (grad.T, x)]:
        assert _C.infer_op("matmul", a, b)[1] <= most * 2**20


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_quantized_weight_is_never_unpacked_whole(precision, set_precision, set_threads):
    set_precision(precision)
    set_threads(2)
    blocks = _ops.quantize(wherry.full((2048, 2048), 0.5), Q4_0)
    x = wherry.ones(24, 2048, requires_grad=True)
    wherry.memory.reset_peak()
    before = wherry.memory.allocated()
    _ops.quantized_linear(x, blocks, Q4_0).sum().backward()
    assert wherry.memory.peak() - before < blocks.nbytes
    np.testing.assert_allclose(x.grad.numpy(), 1024, rtol=1e-3)


def test_q8_rounds_halves_away_from_zero():
    x = wherry.tensor([127, 0.5, -0.5, 2.5, 0.49999997] + [0] * 27)
    assert _ops.dequantize(_ops.quantize(x, Q8_0), Q8_0)[:5].tolist() == [127, 1, -1, 3, 0]


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e9])
@pytest.mark.parametrize("kind", [Q8_0, Q4_0])
def test_quantize_refuses_what_blocks_cannot_hold(value, kind):
    x = wherry.ones(3, 64)
    x[2, 40] = value
    with pytest.raises(ValueError, match="NaN, an infinity, or a value too large"):
        _ops.quantize(x, kind)


def test_wrong_blocks_are_refused():
    x, blocks = wherry.ones(3, 64), wherry.zeros(5, 68, dtype=wherry.uint8)
    with pytest.raises(ValueError, match="GGUF type 10 is not supported"):
        _ops.quantized_linear(x, blocks, 10)
    with pytest.raises(RuntimeError, match="whole blocks of 18 bytes"):
        _ops.quantized_linear(x, blocks, Q4_0)
    with pytest.raises(RuntimeError, match="inner sizes differ"):
        _ops.quantized_linear(x[:, :32], blocks, Q8_0)
    with pytest.raises(RuntimeError, match="whole blocks of 32 values"):
        _ops.quantize(x[:, :40], Q8_0)
    with pytest.raises(ValueError, match="Q4_K can only be read"):
        _ops.quantize(x, 12)
