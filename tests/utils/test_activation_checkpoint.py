import pytest

import wherry
from wherry import nn
from wherry.utils.checkpoint import checkpoint, checkpoint_sequential


def block():
    wherry.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 512), nn.GELU(), nn.Dropout(0.5), nn.Linear(512, 8))


@pytest.mark.filterwarnings("ignore:autocast")
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("call", [checkpoint, lambda model, x: checkpoint_sequential(model, 2, x)])
def test_gradients_are_unchanged_even_with_dropout(call, static, autocast):
    def gradients(call):
        model, x = block(), wherry.randn(4, 8, requires_grad=True)

        def step():
            with wherry.autocast("cpu", enabled=autocast):
                loss = call(model, x).square().sum()
            loss.backward()

        (wherry.to_static(step) if static else step)()
        return [x.grad, *(p.grad for p in model.parameters()), wherry.rand(3)]

    wherry.testing.assert_close(gradients(call), gradients(lambda model, x: model(x)))


def test_only_the_input_is_kept():
    model, x = block(), wherry.randn(256, 8)
    before = wherry.memory.allocated()
    loss = checkpoint(model, x, use_reentrant=False).sum()
    assert wherry.memory.allocated() - before < x.nbytes
    loss.backward()
    assert model[0].weight.grad.abs().sum() > 0


def test_a_changed_input_is_an_error():
    x = wherry.randn(4, 8)
    loss = checkpoint(block(), x).sum()
    x.add_(1)
    with pytest.raises(RuntimeError, match="in-place"):
        loss.backward()


class Averaging(nn.Module):
    """Its result depends on a buffer that it assigns to."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", wherry.ones(3))

    def forward(self, x):
        self.scale = self.scale * 0.5 + x.detach().abs().mean(0)
        return x * self.scale


@pytest.mark.parametrize("static", [False, True])
def test_buffers_change_once_and_gradients_see_them_as_they_were(static):
    def results(call):
        wherry.manual_seed(0)
        norms = nn.BatchNorm1d(3), nn.BatchNorm1d(3, momentum=None)
        model = nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 3)), *norms, Averaging())
        x, mean = wherry.randn(8, 3), wherry.zeros(3)

        def forward(x):
            return nn.functional.batch_norm(model(x).sin(), mean, wherry.ones(3), training=True)

        def step():
            call(forward, x).cos().sum().backward()

        for _ in range(2):
            (wherry.to_static(step) if static else step)()
        return [mean, *model.buffers(), *(p.grad for p in model.parameters())]

    wherry.testing.assert_close(results(checkpoint), results(lambda forward, x: forward(x)))
