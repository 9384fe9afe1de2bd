"""What the table's samples cannot see of reductions, losses, indexing and optimizer updates."""

import math

import numpy as np
import pytest

import wherry
import wherry.nn.functional as F
from wherry import _ops, nn, optim

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(("shape", "dim"), [((4_000_037,), 0), ((250_007, 16), 0), ((2, 2**21), 1)])
def test_long_sums_do_not_drift(shape, dim):
    x = np.random.default_rng(0).random(shape, np.float32) + 1000
    exact, ours = x.astype(np.float64), wherry.from_numpy(x)
    np.testing.assert_allclose(ours.sum(dim).numpy(), exact.sum(dim), rtol=2e-7)
    np.testing.assert_allclose(ours.var(dim).numpy(), exact.var(dim, ddof=1), rtol=1e-6)
    np.testing.assert_allclose(ours.norm().item(), np.sqrt(np.square(exact).sum()), rtol=2e-7)


def test_a_norms_bias_gradient_does_not_drift_over_many_rows():
    layer = nn.LayerNorm(3)
    layer(wherry.randn(400_000, 3)).backward(wherry.full((400_000, 3), 0.1))
    np.testing.assert_allclose(layer.bias.grad.numpy(), 40_000, rtol=2e-6)


@pytest.mark.parametrize("width", [5, 2500])
@pytest.mark.parametrize(
    "name", ["softmax", "log_softmax", "logsumexp", "amax", "amin", "argmax", "argsort", "cummax"]
)
def test_infinities_and_nans_follow_pytorch(name, width):
    x = np.random.default_rng(0).standard_normal((5, width), np.float32)
    x[0, :-1], x[1], x[2, -2], x[3, 1] = -math.inf, -math.inf, math.inf, math.nan
    x[4] += 1e4
    options = {"stable": True} if name == "argsort" else {}
    ours, theirs = (getattr(m.from_numpy(x), name)(dim=1, **options) for m in (wherry, torch))
    if name == "cummax":
        ours, theirs = ours[1], theirs[1]
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5, atol=1e-6)


def test_ignored_rows_are_never_read():
    logits = wherry.tensor([[math.nan, math.inf], [0.0, 0.0]], requires_grad=True)
    loss = F.cross_entropy(logits, wherry.tensor([-100, 1]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    np.testing.assert_allclose(logits.grad.numpy(), [[0, 0], [0.5, -0.5]], rtol=1e-6)
    assert F.cross_entropy(logits, wherry.tensor([-100, -100])).isnan()


@pytest.mark.parametrize("bad", [3, -4, 2**40])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda x, i: F.cross_entropy(x, i)),
        (IndexError, lambda x, i: F.embedding(i, x)),
        (IndexError, lambda x, i: x.index_select(1, i)),
        (IndexError, lambda x, i: x.index_add_(0, i, wherry.ones(3, 3))),
        (IndexError, lambda x, i: x[i]),
        (IndexError, lambda x, i: x.index_put_((i,), wherry.ones(3))),
        (RuntimeError, lambda x, i: x.gather(0, i[None])),
        (RuntimeError, lambda x, i: x.scatter_(0, i[None], wherry.ones(1, 3))),
    ],
)
def test_a_bad_index_is_named_before_anything_is_written(error, call, bad):
    x = wherry.zeros(3, 3)
    with pytest.raises(error, match=f"{bad} is out of bounds"):
        call(x, wherry.tensor([0, 1, bad]))
    assert not x.any()


def test_8bit_moments_follow_gradients_of_very_different_sizes():
    """Gradients differ 1,000-fold in each block, and half fade by less than a code a step."""
    wherry.manual_seed(0)
    sizes = (10 ** wherry.linspace(0, -3, 256)).repeat(16)
    params = [nn.Parameter(wherry.zeros(4096)) for _ in range(2)]
    optimizers = [optim.AdamW(params[:1]), optim.AdamW8bit(params[1:])]
    for step in range(1500):
        fading = wherry.where(wherry.arange(4096) % 2 == 0, 1.0, 0.998**step)
        grad = sizes * fading * (wherry.randn(4096) + 1)
        for param, optimizer in zip(params, optimizers):
            param.grad = grad
            optimizer.step()
    ratios = (params[1] / params[0]).detach()
    assert abs(ratios[0::2].mean() - 1) < 0.02 and abs(ratios[1::2].mean() - 1) < 0.02
    assert (ratios - 1).abs().mean() < 0.1  # Neighbouring codes are 3% to 20% apart.


def held_out_loss(kind):
    wherry.manual_seed(0)
    rules = wherry.randn(64, 64).mul(2).softmax(1)
    tokens = wherry.randint(64, (220, 256))
    targets = wherry.multinomial(rules[tokens.flatten()], 1).view(220, 256)
    model = nn.Sequential(
        nn.Embedding(64, 64), nn.Linear(64, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 64)
    )
    optimizer = kind(model.parameters(), lr=2e-3)
    for x, y in zip(tokens[:200], targets[:200]):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    return F.cross_entropy(model(tokens[200:].flatten()), targets[200:].flatten()).item()


def test_8bit_adamw_trains_as_adamw_does():
    exact = held_out_loss(optim.AdamW)
    assert exact < 0.75 * math.log(64)
    assert held_out_loss(optim.AdamW8bit) == pytest.approx(exact, rel=0.01)


def test_an_idle_average_reaches_zero_instead_of_a_subnormal():
    zero, tiny = wherry.zeros(40), wherry.full((40,), 1.2e-38)
    settings = (0.1, 0.9, 0.999, 1e-8, 0.0, True, False)
    _, average, _ = _ops.adam_update(zero, zero, tiny, zero, wherry.tensor(9.0), None, *settings)
    assert not average.any()


@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_adam_moves_only_the_rows_that_have_had_a_gradient(decay):
    table = nn.Parameter(wherry.ones(4, 64))
    optimizer = optim.AdamW([table], lr=0.1, weight_decay=decay)
    for row in (1, 2):
        table.grad = wherry.zeros(4, 64).index_fill_(0, wherry.tensor([row]), 1.0)
        optimizer.step()
    kept = 1 - 0.1 * decay
    # Row 1 goes on by its momentum.
    wanted = [kept**2, kept**2 - 0.1 * kept - 0.0670, kept**2 - 0.0744, kept**2]
    np.testing.assert_allclose(table.detach().numpy().T, [wanted] * 64, atol=1e-4)
