"""LSTMs and GRUs at sizes that span chunks, blocks of units and threads."""

import pytest
import torch

import wherry
from wherry.nn.modules import _recurrence


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(_recurrence, "_CHUNK_STEPS", 4)


def gradients(T, layer, x, lengths, order):
    x = T.tensor(x.numpy(), requires_grad=True)
    output, state = layer(T.nn.utils.rnn.pack_padded_sequence(x, lengths) if lengths else x)
    results = [
        output.data if lengths else output,
        *(state if isinstance(state, tuple) else [state]),
    ]
    loss = sum(result.sin().sum() for result in results)
    inputs = [x, *(p for p in layer.parameters() if p.requires_grad)]
    if order == 2:
        loss = sum(g.square().sum() for g in T.autograd.grad(loss, inputs, create_graph=True))
    return [t.detach().numpy() for t in (*results, *T.autograd.grad(loss, inputs))]


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    ("width", "batch", "lengths", "order", "options"),
    [
        (150, 7, None, 1, {"bidirectional": True}),
        (70, 29, None, 1, {"num_layers": 2, "bias": False}),
        (19, 4, [11, 11, 6, 5], 1, {"bidirectional": True}),
        (5, 3, [11, 7, 2], 2, {"bidirectional": True, "num_layers": 2}),
    ],
)
def test_matches_pytorch(kind, width, batch, lengths, order, options):
    torch.manual_seed(0)
    theirs, ours = (getattr(T.nn, kind)(9, width, **options) for T in (torch, wherry))
    ours.load_state_dict({k: wherry.from_numpy(v.numpy()) for k, v in theirs.state_dict().items()})
    for layer in (theirs, ours):
        layer.weight_ih_l0.requires_grad_(width != 19)
    x = torch.randn(11, batch, 9)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        wanted = gradients(torch, theirs, x, lengths, order)
    for got, want in zip(gradients(wherry, ours, x, lengths, order), wanted, strict=True):
        assert abs(got - want).max() <= 2e-5 * abs(want).max()


def test_a_budget_recomputes_steps(monkeypatch):
    monkeypatch.setattr(_recurrence, "_CHUNK_STEPS", 16)
    layer, x = wherry.nn.LSTM(8, 128), wherry.zeros(1024, 64, 8)

    def step():
        layer(x)[1][0].sum().backward()

    whole = wherry.to_static(step).plan().arena_bytes
    with pytest.raises(wherry.jit.BudgetError) as refusal:
        wherry.to_static(step, memory="1MiB").plan()
    assert wherry.to_static(step, memory=refusal.value.minimum_bytes).plan().arena_bytes < whole / 5
