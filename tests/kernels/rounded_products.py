"""Checks products in 16-bit integers and of quantized weights against NumPy in float64.

Run as a script, so that each instruction set gets a process.
"""

import itertools

import gguf
import numpy as np

import wherry
from wherry import _ops

TYPES = [2, 3, 6, 7, 8, 12, 13, 14]
SCALES = {3: [0, 2], 7: [0, 2], 12: [0, 2], 13: [0, 2], 14: [208]}
LIMITS = {"highest": 2e-6, "high": 3e-4}
rng = np.random.default_rng(0)


def tensor(values, layout="N", dtype=wherry.float32):
    values = np.asarray(values, np.float32)
    if layout == "T":
        return wherry.from_numpy(values.T.copy()).to(dtype).T
    if layout == "gaps":
        return wherry.from_numpy(values.repeat(2, -1)).to(dtype)[:, ::2]
    return wherry.from_numpy(values.copy()).to(dtype)


def wide(x):
    return x.double().numpy()


def randn(*shape):
    return rng.standard_normal(shape)


def error_of(result, a, b, added=0):
    """The largest, as a share of the norms of its row of a and its column of b."""
    bound = np.linalg.norm(a, axis=1)[:, None] * np.linalg.norm(b, axis=0)
    return (np.abs(wide(result) - (a @ b + added)) / bound).max()


def check_layouts():
    sizes = [(131, 259, 67), (67, 77, 1100), (800, 35, 1024), (71, 1093, 288)]
    layouts = ["NNN", "NTT", "TNN", "TTN", ("gaps", "N", "gaps")]
    dtypes = itertools.cycle([wherry.float32, wherry.bfloat16, wherry.float16])
    threads = itertools.cycle([1, 2, 3, 16, 5, 2, 4])
    for (rows, columns, depth), (left, right, added) in itertools.product(sizes, layouts):
        wherry.set_num_threads(next(threads))
        a, b = tensor(randn(rows, depth), left), tensor(randn(depth, columns), right, next(dtypes))
        addend, bias = tensor(randn(rows, columns), added), tensor(randn(columns))
        result = _ops.linear(a, b.T, bias, addend)
        error = error_of(result, wide(a), wide(b), wide(addend) + wide(bias))
        # The lower limit shows that integers were used.
        assert 2e-6 < error < 1e-4, (rows, columns, depth, left, right, error)


def check_shared_work(precision):
    for rows, rank in [(3, 8), (131, 1), (131, 16), (70, 37), (70, 130)]:
        x, weight = tensor(randn(rows, 1300)), tensor(randn(99, 1300), "T", wherry.bfloat16)
        thin, up, addend = (
            tensor(randn(rows, rank)),
            tensor(randn(99, rank)),
            tensor(randn(rows, 99)),
        )
        result = _ops.fused_linear(x, weight, None, addend, thin, up, None, 0, False)
        a, b = np.hstack([wide(x), wide(thin)]), np.hstack([wide(weight), wide(up)]).T
        assert error_of(result, a, b, wide(addend)) < LIMITS[precision], (rows, rank)
        packed = _ops.integer_rows(x)
        shared = _ops.fused_linear(x, weight, None, addend, thin, up, packed, 0, False)
        assert np.array_equal(shared.numpy(), result.numpy()), (rows, rank)


def check_worst_inputs():
    """Every row meets itself and its negative, which is where Cauchy-Schwarz is tight."""
    rows = [np.arange(512) % 256 < count for count in (1, 2, 3, 4, 16, 255, 256)]
    rows += [rng.choice([-1, 1], 512), randn(512), randn(512) ** 9, np.arange(512) % 256 + 0.5]
    # Every value rounds up, by as much as it can.
    rows += [np.where(np.arange(512) % 256 == 0, lead, 2874.51) for lead in (2999, 3000, 3001)]
    rows = np.array(rows, float)
    rows /= np.abs(rows).max(1, keepdims=True)
    for scale, other in [(1, 1), (1e-30, 1e15), (1e-18, 1e-15), (1e18, 1e16), (1e30, 1e-25)]:
        a, b = np.tile(rows, (5, 1)) * scale, np.vstack([rows, -rows] * 3).T * other
        for left, right in ["NT", "TN"]:
            x, y = tensor(a, left), tensor(b, right)
            assert error_of(x @ y, wide(x), wide(y)) < 5e-4, (scale, left)


def assert_same_specials(result, expected):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.where(finite, 0, result), np.where(finite, 0, expected))
    np.testing.assert_allclose(result[finite], expected[finite], atol=0.1)


def check_infinities():
    for left, right, in_b in itertools.product("NT", "NT", [False, True]):
        a, b = randn(70, 1300), randn(1300, 200)
        a[3, 5], a[20, 1299], a[21, 7], a[21, 1200] = np.inf, np.nan, np.inf, -np.inf
        b[5, :3] = 0, 1e-30, -1e-30  # In integers, all three would be zero.
        if in_b:
            b[300, 150], b[0, 199], a[:2, 300] = -np.inf, np.nan, (0, 1e-30)
        with np.errstate(invalid="ignore"):
            assert_same_specials((tensor(a, left) @ tensor(b, right)).numpy(), a @ b)


def random_blocks(kind, rows, columns):
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (rows, columns // values, size), np.uint8)
    for at in SCALES.get(kind, [0]):
        scales = rng.uniform(-1e-3, 1e-3, (*blocks.shape[:2], 1))
        blocks[..., at : at + 2] = scales.astype(np.float16).view(np.uint8)
    blocks = blocks.reshape(rows, -1)
    return wherry.from_numpy(blocks), gguf.dequantize(blocks, kind).astype(float)


def check_quantized(precision):
    for kind in map(gguf.GGMLQuantizationType, TYPES):
        inputs = 1280 if kind >= 12 else 1120
        blocks, weight = random_blocks(kind, 83, inputs)
        np.testing.assert_array_equal(wide(_ops.dequantize(blocks, int(kind))), weight)
        for rows in (1, 3, 6, 40):
            wherry.set_num_threads(rows % 5 + 1)
            x, grad = tensor(randn(rows, inputs) + 0.5), tensor(randn(rows, 83))
            bias, addend = tensor(randn(83) / 9), tensor(randn(rows, 83) / 9)
            result = _ops.quantized_linear(x, blocks, int(kind), bias, addend)
            error = error_of(result, wide(x), weight.T, wide(bias) + wide(addend))
            assert error < LIMITS[precision], (kind, rows, error)
            error = error_of(_ops.quantized_matmul(grad, blocks, int(kind)), wide(grad), weight)
            assert error < LIMITS[precision], (kind, rows, error)
        for rows in (2, 40):
            x = randn(rows, inputs)
            x[1, 40] = np.inf
            with np.errstate(invalid="ignore"):
                result = _ops.quantized_linear(tensor(x), blocks, int(kind))
                assert_same_specials(result.numpy(), x @ weight.T)
        narrow = tensor(randn(40, inputs), dtype=wherry.bfloat16)
        assert (
            error_of(_ops.quantized_linear(narrow, blocks, int(kind)), wide(narrow), weight.T)
            < 2e-3
        )


def main():
    for precision in LIMITS:
        wherry.set_float32_matmul_precision(precision)
        check_quantized(precision)
        check_shared_work(precision)
    check_layouts()
    check_worst_inputs()
    check_infinities()
    print("checked")


if __name__ == "__main__":
    main()
