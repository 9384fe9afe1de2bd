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
