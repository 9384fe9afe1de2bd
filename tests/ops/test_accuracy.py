"""Elementwise ops at the ends of their ranges, which the table's samples do not reach."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from op_bridge import difference, identical, to_torch, to_wherry

from wherry import _ops

LEAST, GREATEST = -(2**63), 2**63 - 1


def ours(name, *args):
    passed = [to_wherry(a) if isinstance(a, torch.Tensor) else a for a in args]
    return to_torch(getattr(_ops, name)(*passed))


@pytest.mark.parametrize(
    ("name", "exact", "ulps"),
    [
        *(
            (name, getattr(torch, name), 4)
            for name in ["exp", "expm1", "log", "log1p", "tanh", "erf"]
        ),
        ("sigmoid", torch.sigmoid, 4),
        ("silu", F.silu, 4),
        ("erfinv", torch.erfinv, 1),
        ("erfc", torch.erfc, 64),
        ("gelu", lambda x: x / 2 * torch.erfc(-x / math.sqrt(2)), 256),
    ],
)
def test_float32_is_good_to_a_few_units_in_the_last_place(name, exact, ulps):
    sizes = torch.cat([torch.logspace(-30, 30, 4001), torch.linspace(0, 80, 20001)])
    x = torch.cat([sizes, -sizes])
    expected = exact(x.double()).float()
    assert not x[~ours(name, x).isclose(expected, ulps * 2**-23, 1e-35, equal_nan=True)].tolist()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_of_any_angle(name):
    x = torch.cat([torch.linspace(-40000, 40000, 20001), torch.logspace(-10, 38, 1001)])
    assert (ours(name, x) - getattr(torch, name)(x.double())).abs().max() < 3e-7


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("add", lambda a, b: a + b),
        ("sub", lambda a, b: a - b),
        ("mul", lambda a, b: a * b),
        ("div_floor", lambda a, b: a // b),
        ("remainder", lambda a, b: a % b),
        ("div_trunc", lambda a, b: abs(a) // abs(b) * (1 if a * b > 0 else -1)),
        ("fmod", lambda a, b: abs(a) % abs(b) * (1 if a > 0 else -1)),
        ("maximum", max),
    ],
)
def test_int64_is_exact_and_wraps(name, exact):
    pairs = list(itertools.product([LEAST, -7, -1, 1, 2, 2**53 + 1, GREATEST], repeat=2))
    expected = [(exact(a, b) - LEAST) % 2**64 + LEAST for a, b in pairs]
    assert ours(name, *torch.tensor(pairs).T).tolist() == expected


@pytest.mark.parametrize("name", ["div_floor", "div_trunc", "remainder", "fmod"])
def test_integer_division_by_zero_raises_and_changes_nothing(name):
    x = to_wherry(torch.tensor([5, 6, 7]))
    with pytest.raises(RuntimeError, match=f"{name}.*ZeroDivisionError"):
        getattr(_ops, name + "_")(x, to_wherry(torch.tensor([2, 2, 0])))
    assert x.tolist() == [5, 6, 7]


def test_integer_powers():
    base, exponent = torch.cartesian_prod(torch.arange(-3, 4), torch.tensor([-3, -2, 0, 5, 41])).T
    assert identical(ours("pow", base, exponent), base**exponent)
    with pytest.raises(RuntimeError, match="negative integer power"):
        ours("pow", base, -1)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7])
def test_powers_by_a_number(exponent):
    x = torch.tensor([0.0, 0.3, 1.0, -2.0, 7.5, math.inf, math.nan], requires_grad=True)
    power = x**exponent
    power.sum().backward()
    assert not difference(ours("pow", x, exponent), power, 1e-6)
    assert not difference(ours("pow_backward", 1.0, x, exponent), x.grad, 1e-6)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8], ids=str)
@pytest.mark.parametrize("name", ["bitwise_left_shift", "bitwise_right_shift"])
def test_shifts_by_any_count(name, dtype):
    counts = torch.tensor([-1, 0, 7, 8, 31, 32, 63, 64, 100])
    x, count = torch.cartesian_prod(torch.tensor([-5, 0, 77]), counts).T.to(dtype)
    assert identical(ours(name, x, count), getattr(torch, name)(x, count))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_number_is_rounded_before_it_is_compared(dtype):
    x = torch.tensor([0.1, 0.2], dtype=dtype)
    assert ours("eq", x, 0.1).tolist() == [True, False]
    assert ours("hardtanh_backward", torch.ones_like(x), x, 0.1, 1.0).tolist() == [0, 1]


def test_a_number_beyond_float16_still_scales_it():
    x = torch.tensor([2.0**-10], dtype=torch.float16)
    assert ours("mul", x, 2.0**20).tolist() == [1024]
