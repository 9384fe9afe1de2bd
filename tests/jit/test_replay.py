"""Recorded calls that run again without their Python code."""

import pytest

import wherry
import wherry.nn.functional as F
from wherry import nn
from wherry.jit.replay import REPLAY_BYTES_AN_OP, Replays


def counted(function, spare_bytes=2**30, **options):
    """Its replays, and a list that grows whenever its Python code runs."""
    calls = []

    def body(*args):
        calls.append(None)
        return function(*args)

    replays = Replays(wherry.to_static(body, **options))
    replays.spare_bytes = spare_bytes
    return replays, calls


def training():
    wherry.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.5), nn.Linear(16, 8))
    groups = [{"params": model[0].parameters(), "lr": 0.5}, {"params": model[2].parameters()}]
    optimizer = wherry.optim.AdamW(groups, lr=1.0)

    def step(pair):
        hidden = model(pair[0])[None, None]
        loss = F.mse_loss(
            F.scaled_dot_product_attention(*[hidden] * 3, dropout_p=0.5)[0, 0], pair[1]
        )
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return model, optimizer, step


@pytest.mark.parametrize("memory", [None, "16GiB"])
def test_steps_are_those_that_recording_gives(memory):
    sizes = [3, 3, 5, 3, 5, 3, 3]
    batches = [tuple(wherry.randn(2, size, 8)) for size in sizes]
    rates = [0.0, 0.0, 0.01, 0.03, 0.02, 0.07, 0.001]

    model, optimizer, step = training()
    static, wanted = wherry.to_static(step, memory), []
    for number, (batch, lr) in enumerate(zip(batches, rates)):
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = 0.5 * lr, lr
        if number == 5:
            wherry.manual_seed(7)
        wanted.append((static(batch).item(), wherry.rand(()).item()))

    replayed, _, step = training()
    (replays, calls), got = counted(step, memory=memory), []
    for number, (batch, lr) in enumerate(zip(batches, rates)):
        replays.factors["lr"] = lr
        if number == 5:
            wherry.manual_seed(7)
        got.append((replays(batch).item(), wherry.rand(()).item()))

    assert got == wanted
    assert all(a.equal(b) for a, b in zip(model.parameters(), replayed.parameters()))
    assert len(calls) == 3  # The first step makes the optimizer's state, and is not kept.


def test_arguments_are_left_as_they_were():
    replays, calls = counted(lambda x, factor: x * factor)
    first = wherry.ones(3)
    results = [replays(x, n).tolist() for x, n in [(first, 2), (first + 1, 2), (first, 3)]]
    assert results == [[2] * 3, [4] * 3, [3] * 3]
    assert (first.tolist(), len(calls)) == ([1] * 3, 2)


def leaves_a_tensor(x, state):
    state["total"] = state["total"] + x
    return state["total"].clone()


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x, _: x * x.item(), [1, 4, 9]),
        (leaves_a_tensor, [1, 3, 6]),
        (lambda x, _: wherry.tensor(1.0).add_(x).clone(), [2, 3, 4]),
    ],
)
def test_a_call_that_cannot_be_repeated_is_recorded_each_time(function, wanted):
    state = {"total": wherry.tensor(0.0)}
    replays, _ = counted(lambda x: function(x, state))
    assert [replays(wherry.tensor(x)).item() for x in (1.0, 2.0, 3.0)] == wanted


def test_recordings_keep_to_their_memory():
    replays, calls = counted(wherry.exp, spare_bytes=2 * REPLAY_BYTES_AN_OP + 100)
    for size in [1, 2, 3] * 3:
        replays(wherry.ones(size))
    assert len(calls) == 5
