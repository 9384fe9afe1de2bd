"""LoRA inside its product, and one rounded input for several products, however they are written."""

import pytest
from plan.trials import NO_PASS, assert_same, only, run, training

import wherry
import wherry.nn.functional as F
from wherry import _ops, nn

Q8_0 = 8


def in_place(y, x, a, b):
    y += F.linear(F.linear(x, a), b) * 0.5
    return y


SPELLINGS = {
    "peft": lambda y, x, a, b: y + F.linear(F.linear(x, a), b) * 0.5,
    "adapter first": lambda y, x, a, b: 0.5 * (x @ a.T @ b.T) + y,
    "alpha over rank": lambda y, x, a, b: y + x @ a.T @ b.T * 4 / 8,
    "scaled early": lambda y, x, a, b: _ops.linear(F.linear(x, a) * 0.5, b, None, y),
    "in place": in_place,
}


class Adapted(nn.Module):
    def __init__(self, width, add, storage):
        super().__init__()
        weight = wherry.randn(width, width) / width**0.5
        self.weight = _ops.quantize(weight, Q8_0) if storage == "q8_0" else weight.to(storage)
        self.bias, self.add = wherry.randn(width), add
        self.a = nn.Parameter(wherry.randn(8, width) / 8)
        self.b = nn.Parameter(wherry.randn(width, 8) / 8)

    def forward(self, x):
        if self.weight.dtype == wherry.uint8:
            y = _ops.quantized_linear(x, self.weight, Q8_0, self.bias)
        else:
            y = F.linear(x, self.weight, self.bias)
        return self.add(y, x, self.a, self.b)


def gated_layers(add, storage=wherry.float32, width=64, rows=(2, 24)):
    """Two layers of three adapted products, of which two read one input."""

    def job():
        parts = nn.ModuleList(Adapted(width, add, storage) for _ in range(6))
        inputs = wherry.randn(*rows, width)

        def loss():
            x = inputs
            for gate, up, down in (parts[:3], parts[3:]):
                x = x + down(gate(x).sigmoid() * up(x))
            return x.square().mean()

        return training(parts, loss)

    return job


def planned(job, tolerance=2e-5):
    fused, plain = run(job, passes=only("fuse")), run(job, passes=NO_PASS)
    assert_same(fused, plain, tolerance)
    assert_same(run(job), plain, tolerance)
    return fused.plan.ops()


@pytest.fixture
def high_precision():
    wherry.set_float32_matmul_precision("high")
    yield
    wherry.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("storage", [wherry.float32, wherry.bfloat16, "q8_0"])
def test_every_adapter_runs_inside_its_product(spelling, storage, thresholds):
    thresholds(tile_bytes=1 << 30)
    ops = planned(gated_layers(SPELLINGS[spelling], storage))
    # Six in forward, and four in backward, since the first input needs no gradient.
    assert ops.count("fused_linear") == 10
    assert "add" not in ops[: ops.index("mean")]
    assert "integer_rows" not in ops


def test_the_scale_of_an_adapter_never_meets_a_wide_tensor(thresholds):
    thresholds(tile_bytes=1 << 30)
    moved = {
        name: run(gated_layers(SPELLINGS[name], width=256), passes=only("fuse", "reuse")).plan
        for name in ("peft", "scaled early")
    }
    assert moved["peft"].bytes_moved < 1.02 * moved["scaled early"].bytes_moved


def test_a_result_that_is_read_elsewhere_is_still_made(thresholds):
    def kept(y, x, a, b):
        change = F.linear(F.linear(x, a), b)
        return y + change * 0.5 + (change + y).sin()

    planned(gated_layers(kept))


def test_a_product_does_not_move_past_a_write_to_its_input(thresholds):
    def step(x, weight, thin, up):
        y = F.linear(x, weight)
        x.mul_(2)
        return _ops.linear(thin, up, None, y)

    arguments = [wherry.randn(16, 32), wherry.randn(32, 32), *wherry.randn(48, 4).split([16, 32])]
    expected = step(arguments[0].clone(), *arguments[1:])
    assert wherry.allclose(wherry.to_static(step, verify=True)(*arguments), expected, atol=1e-5)


@pytest.mark.parametrize("storage", [wherry.bfloat16, "q8_0"])
def test_an_input_is_rounded_once_for_all_its_products(storage, thresholds, high_precision):
    thresholds(tile_bytes=1 << 30)
    ops = planned(gated_layers(SPELLINGS["peft"], storage, width=256, rows=(640,)), 5e-4)
    # Forward has four inputs. Of backward's six gradients, two meet only their adapter.
    assert ops.count("integer_rows") == 8


def test_a_tight_budget_keeps_no_rounded_copy(thresholds, high_precision):
    job = gated_layers(SPELLINGS["peft"], width=256, rows=(640,))
    assert "integer_rows" not in run(job, steps=1, passes=only("fuse")).plan.ops()
