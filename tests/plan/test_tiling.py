"""Steps with large intermediates run in tiles, whatever their spelling."""

import re

import pytest
from plan.graph_shapes import SHAPES
from plan.trials import NO_PASS, assert_same, run, smallest_room, training

import wherry
import wherry.nn.functional as F
from wherry import _C, nn

BATCH, LENGTH, WIDTH, CLASSES = 4, 48, 4, 512
LOGITS_BYTES = 8 * BATCH * LENGTH * CLASSES


def head(loss_of):
    def job():
        model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, CLASSES)).double()
        x = wherry.randn(BATCH, LENGTH, WIDTH, dtype=wherry.float64)
        target = wherry.randint(0, CLASSES, (BATCH, LENGTH))
        return training(model, lambda: loss_of(model(x), target))

    return job


def picked(z, t):
    return z.log_softmax(-1).gather(-1, t[..., None])[..., 0]


def plain(z, t, **settings):
    return F.cross_entropy(z.flatten(0, 1), t.flatten(), **settings)


def preference(z, t):
    chosen, rejected = picked(z[:, :-1], t[:, 1:]).sum(-1).chunk(2)
    return -F.logsigmoid(0.1 * (chosen - rejected)).mean()


def capped(z, t):
    z = 3 * (z / 3).tanh()
    return plain(z, t, label_smoothing=0.1) + z.logsumexp(-1).square().mean()


ONCE = {
    "gather": lambda z, t: -picked(z, t).mean(),
    "nll": lambda z, t: F.nll_loss(z.flatten(0, 1).log_softmax(1), t.flatten()),
    "focal": lambda z, t: -((1 - picked(z, t).exp()) ** 2 * picked(z, t)).mean(),
    "accuracy": lambda z, t: plain(z, t) + (z.argmax(-1) == t).double().mean(),
    "capped": capped,
    "distilled": lambda z, t: F.kl_div(
        z.log_softmax(-1), (z.detach() * 2).softmax(-1), reduction="batchmean"
    ),
    "masked": lambda z, t: (picked(z, t) * (t > 99)).sum() / (t > 99).sum(),
    "shifted": lambda z, t: plain(z[:, :-1], t[:, 1:]) + z.amax(-1).mean(),
    "dropout": lambda z, t: plain(F.dropout(z, 0.3), t),
    "indexed": lambda z, t: (
        -z.flatten(0, 1).log_softmax(1)[wherry.arange(t.numel()), t.flatten()].mean()
    ),
}
TWICE = {
    "preference": preference,
    "halves": lambda z, t: (picked(z[:2], t[:2]).sum() - picked(z[2:], t[2:]).sum()).sigmoid(),
    "centred": lambda z, t: (z - z.mean()).square().mean(),
    "differences": lambda z, t: (z[:, 1:] - z[:, :-1]).square().mean(),
    "joined": lambda z, t: wherry.cat([z, z.sin()]).logsumexp((0, 1, 2)),
}


def check_in_a_share_of_the_memory(job, large_bytes, share, tolerance=1e-9):
    whole = run(job, passes={"tile": False})
    _C.set_plan_thresholds(large_bytes=large_bytes, room_bytes=int(whole.plan.arena_bytes * share))
    tiled = run(job)
    assert_same(tiled, whole, tolerance)
    return tiled.plan


@pytest.mark.parametrize("name", ONCE)
def test_a_loss_over_rows_runs_forward_and_backward_in_one_loop(name, thresholds):
    plan = check_in_a_share_of_the_memory(head(ONCE[name]), LOGITS_BYTES // 16, 1 / 3)
    assert plan.recomputed_flops < plan.flops / 50


@pytest.mark.parametrize("name", TWICE)
def test_a_loss_that_needs_all_tiles_first_recomputes_them(name, thresholds):
    check_in_a_share_of_the_memory(head(TWICE[name]), LOGITS_BYTES // 16, 1 / 3)


def contrastive(loss_of):
    def job():
        towers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)]).double()
        x = wherry.randn(2, 400, 4, dtype=wherry.float64)
        return training(
            towers, lambda: loss_of(towers[0](x[0]) @ towers[1](x[1]).T, wherry.arange(400))
        )

    return job


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda s, labels: F.cross_entropy(s, labels) + F.cross_entropy(s.T, labels),
        lambda s, _: -(s.log_softmax(0) + s.log_softmax(1)).diagonal().mean(),
        lambda s, _: (s.softmax(0) * s.softmax(1)).sum(),
        lambda s, _: (s.logsumexp(1) - s.diagonal()).mean(),
    ],
)
def test_a_contrastive_loss_runs_in_tiles_whichever_way_it_normalizes(loss_of, thresholds):
    check_in_a_share_of_the_memory(contrastive(loss_of), 64 * 1024, 1 / 3)


def convolutions(norm):
    def job():
        layers = [nn.Conv2d(1, 16, 3, padding=1), norm(), nn.ReLU(), nn.MaxPool2d(2)]
        model = nn.Sequential(*layers, nn.Conv2d(16, 16, 3), nn.AdaptiveAvgPool2d(1)).double()
        x = wherry.randn(32, 1, 12, 12, dtype=wherry.float64) + 3
        return training(model, lambda: model(x).square().mean())

    return job


@pytest.mark.parametrize("norm", [lambda: nn.GroupNorm(4, 16), lambda: nn.BatchNorm2d(16)])
def test_images_run_in_tiles_and_batch_norm_sees_them_all(norm, thresholds):
    check_in_a_share_of_the_memory(convolutions(norm), 48 * 1024, 1 / 2)


@pytest.mark.parametrize("middle", [nn.GELU, lambda: nn.Dropout(0.5), lambda: nn.BatchNorm1d(64)])
def test_many_rows_run_in_tiles(middle, thresholds):
    def job():
        model = nn.Sequential(
            nn.Linear(2, 64), middle(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3)
        )
        x, target = wherry.randn(2000, 2, dtype=wherry.float64), wherry.randint(0, 3, (2000,))
        return training(model.double(), lambda: F.cross_entropy(model(x), target))

    check_in_a_share_of_the_memory(job, 64 * 1024, 1 / 4)


@pytest.mark.parametrize(("batch", "heads"), [(1, 1), (2, 3), (24, 1)])
def test_attention_by_hand_draws_the_same_dropout_in_tiles(batch, heads, thresholds):
    length = int((160_000 / batch / heads) ** 0.5)

    def job():
        layer = nn.Linear(2, 6 * heads).double()
        x = wherry.randn(batch, length, 2, dtype=wherry.float64)

        def loss():
            q, k, v = layer(x).view(batch, length, 3, heads, 2).permute(2, 0, 3, 1, 4)
            hidden = wherry.ones(length, length, dtype=wherry.bool).triu(1)
            scores = (q @ k.transpose(-2, -1)).masked_fill(hidden, -float("inf"))
            return (F.dropout(scores.softmax(-1), 0.2) @ v).square().mean()

        return training(layer, loss)

    check_in_a_share_of_the_memory(job, 96 * 1024, 1 / 4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("large_bytes", [8192])
def test_other_shapes_of_graph_give_the_same_in_tiles(shape, large_bytes, thresholds):
    oracle = run(shape, passes=NO_PASS)
    thresholds(large_bytes=large_bytes)
    assert_same(run(shape), oracle, 2e-4)


def test_an_lstm_is_recomputed(thresholds):
    def job():
        lstm, x = nn.LSTM(4, 32), wherry.randn(1024, 16, 4)
        return training(lstm, lambda: lstm(x)[0][-1].square().mean())

    free = run(job, steps=1).plan.arena_bytes
    assert smallest_room(job, thresholds) < free / 2


def test_low_rank_detours_of_a_deep_model_run_in_its_tiles(thresholds):
    def job():
        sizes = [(8, 128), (8, 2), (2, 128)] * 2 + [(128, 8)]
        blocks = nn.ModuleList(nn.ModuleList(nn.Linear(*s) for s in sizes) for _ in range(4))
        blocks.double()
        inputs = wherry.randn(512, 8, dtype=wherry.float64)

        def loss():
            x = inputs
            for gate, gate_a, gate_b, up, up_a, up_b, down in blocks:
                x = x + down(F.silu(gate(x) + gate_b(gate_a(x) * 2)) * (up(x) + up_b(up_a(x) * 2)))
                x = x + x.cumsum(0) / len(x)
            return x.square().mean()

        return training(blocks, loss)

    check_in_a_share_of_the_memory(job, 64 * 1024, 1 / 3)


def large_step(loss_of):
    weight, x = wherry.zeros(50_000, 8, requires_grad=True), wherry.zeros(2048, 8)
    return lambda: loss_of(x @ weight.T).backward()


def test_a_budget_that_is_ample_cuts_nothing():
    step = large_step(lambda z: z.tanh().mean())
    ample = wherry.to_static(step, memory=wherry.memory.resident() + 2**31).plan()
    assert ample.ops() == wherry.to_static(step).plan().ops()
    tight = wherry.to_static(step, memory=wherry.memory.resident() + 2**27).plan()
    assert re.search(r"test_tiling.py:\d+: \w+, tanh.* run in \d+ tiles", tight.explain())


def test_a_refusal_names_the_tensor_and_the_op_that_keep_it_whole():
    def loss_of(z):
        return z.flatten().cumsum(0).mean()

    step = large_step(loss_of)
    with pytest.raises(wherry.BudgetError) as refusal:
        wherry.to_static(step, memory=wherry.memory.resident() + 2**27).plan()
    line = loss_of.__code__.co_firstlineno + 1
    assert re.search(
        r"largest tensor is float32\[.*\] \(391 MiB\), from \w+ at \S+test_tiling.py",
        str(refusal.value),
    )
    assert re.search(
        rf"cumsum needs all of dimension 0 of \[102400000\] at \S+:{line}", str(refusal.value)
    )


def test_a_refusal_says_when_the_largest_tensor_is_returned():
    weight, x = wherry.zeros(50_000, 8), wherry.zeros(2048, 8)
    with pytest.raises(wherry.BudgetError, match="outlives the call: returned"):
        wherry.to_static(lambda: x @ weight.T, memory=wherry.memory.resident() + 2**27).plan()
