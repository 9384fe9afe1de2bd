"""Seeded random calls of every tensor function, against PyTorch: values, gradients and errors."""

import warnings
import zlib

import numpy as np
import pytest
import torch
from api_calls import ANY_TENSOR, FIXED_SHAPES

import wherry

SHAPES = [(), (0,), (3, 0, 2), (5,), (3, 4), (4, 4), (2, 3, 4), (2, 1, 4)]
# The dtype of x, whether it holds NaN and infinities, and its shapes.
TRIALS = [
    *(("float32", False, [shape]) for shape in SHAPES[:3]),
    *(("float32", special, SHAPES[3:]) for special in (False, False, True)),
    *((dtype, False, SHAPES[3:]) for dtype in ("float64", "int64", "bool")),
]
LAYOUTS = {
    "contiguous": lambda T, x: x,
    "reversed": lambda T, x: x.T.contiguous().T if x.ndim > 1 else x,
    "gaps": lambda T, x: T.stack([x, x], -1)[..., 1],
}


class Inputs:
    """The names that a call may use. A seed gives the same values in either framework."""

    def __init__(self, T, seed, dtype, special, shapes):
        self.T, self.dtype, self.special = T, dtype, special
        self.rng = rng = np.random.default_rng(seed)
        self.leaves = []
        shape = shapes[rng.integers(len(shapes))]
        other = [size if rng.random() < 0.6 else 1 for size in shape[rng.integers(2) :]]
        dim = int(rng.integers(-len(shape), len(shape))) if shape else 0
        x, y, z = (
            self.r(*shape),
            self.r(*other, dtype=rng.choice([dtype, "float32"])),
            self.r(*shape),
        )
        x, z = (LAYOUTS[rng.choice(list(LAYOUTS))](T, tensor) for tensor in (x, z))
        self.names = {"T": T, "x": x, "y": y, "z": z, "c": x.clone(), "r": self.r, "i": self.i}
        self.names |= {"d": dim, "n": shape[dim] if shape else 1, "k": bool(rng.integers(2))}
        self.names |= {"m": self.i(2, *shape) > 0, "put": put}

    def r(self, *shape, dtype=None):
        dtype = str(dtype or self.dtype)
        values = self.rng.standard_normal(shape)
        if not dtype.startswith("float"):
            values = (
                values > 0 if dtype == "bool" else np.ceil(np.abs(3 * values)) * np.sign(values)
            )
        elif self.special:
            odd = self.rng.choice([np.nan, np.inf, -np.inf, 0.0], shape)
            values = np.where(self.rng.random(shape) < 0.3, odd, values)
        leaf = self.T.tensor(np.asarray(values, dtype), requires_grad=dtype.startswith("float"))
        self.leaves.append(leaf)
        return leaf

    def i(self, high, *shape):
        return self.T.tensor(self.rng.integers(max(high, 1), size=shape))


def put(x, index, value):
    x[index] = value
    return x


def flat(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flat(item)]
    return [result]


def outcome(T, code, trial, backward, wrap=lambda function: function):
    """The results of a call, then the gradients of their weighted sum."""
    inputs = Inputs(T, *trial)

    def call():
        results = flat(eval(code, inputs.names))
        tracked = [x for x in results if getattr(x, "requires_grad", False)]
        if not (backward and tracked):
            return results
        weights = [T.arange(x.numel()).cos().view(x.shape) for x in tracked]
        sum((x * weight).sum() for x, weight in zip(tracked, weights)).backward()
        leaves = [x for x in inputs.leaves if x.requires_grad]
        return results + [T.zeros_like(x) if x.grad is None else x.grad for x in leaves]

    return [plain(T, value) for value in wrap(call)()]


def plain(T, value):
    if not isinstance(value, T.Tensor):
        return type(value).__name__, np.asarray(value)
    wide = value.detach().double() if value.is_floating_point() else value
    return str(value.dtype).split(".")[1], wide.numpy()


def reference(code, trial):
    """PyTorch's outcome or its exception, and whether gradients are part of it."""
    try:
        forward = outcome(torch, code, trial, False)
    except Exception as error:
        return error, False
    # What a gradient is beside a NaN or an infinity is a matter of the formula.
    if trial[2] or not all(np.isfinite(values).all() for _, values in forward):
        return forward, False
    try:
        return outcome(torch, code, trial, True), True
    except RuntimeError:
        return forward, False


def check(code, trial, wrap):
    expected, backward = reference(code, trial)
    if isinstance(expected, Exception):
        # Where PyTorch merely lacks a kernel for a dtype, any answer will do.
        if trial[1] == "float32" and not isinstance(expected, NotImplementedError):
            with pytest.raises(type(expected)):
                outcome(wherry, code, trial, False, wrap)
        return
    actual = outcome(wherry, code, trial, backward, wrap)
    assert [(kind, a.shape) for kind, a in actual] == [(kind, a.shape) for kind, a in expected]
    for place, ((_, got), (_, wanted)) in enumerate(zip(actual, expected)):
        np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-5, err_msg=f"result {place}")


@pytest.mark.parametrize("source", ANY_TENSOR + FIXED_SHAPES)
@pytest.mark.parametrize("mode", ["eager", "static"])
def test_call_agrees_with_pytorch(source, mode):
    code = compile(source, "<call>", "eval")
    wrap = wherry.to_static if mode == "static" else lambda function: function
    trials = TRIALS if source in ANY_TENSOR else TRIALS[4:8]
    with warnings.catch_warnings(action="ignore"):
        for number, settings in enumerate(trials):
            trial = (zlib.crc32(f"{source}{number}".encode()), *settings)
            try:
                check(code, trial, wrap)
            except BaseException as error:
                names = Inputs(torch, *trial).names
                error.add_note(", ".join(f"{name} = {names[name]}" for name in "xyzdk"))
                raise
