"""`wherry.func`, beside `torch.func`."""

import pytest
from mirror import compare

import wherry
from wherry import func, nn

CALL = "T.func.functional_call(layer, p, (x,)).sin().sum()"


@pytest.mark.parametrize(
    "source",
    [
        "T.func.grad(lambda x: (x @ w.T).sin().sum())(x.detach())",
        "T.func.grad(T.func.grad(lambda x: (x * w).sin().sum()))(b[0])",
        "T.func.grad_and_value(lambda x, w: ((x @ w.T).exp().sum(), x), (0, 1), True)(x, w)",
        "T.vmap(lambda a, b: (a * b, b + a), (1, None), (0, 1))(x, w[:, :1] * x[:, 0])",
        f"[*T.vmap(T.func.grad(lambda p, x: {CALL}), (None, 0))"
        "(dict(weight=w, bias=b), x).values()]",
    ],
)
def test_values_and_gradients_are_pytorchs(source):
    compare(f"lambda x, w, b, layer=nn.Linear(3, 2): {source}", "r(4, 3), r(2, 3), r(2)")


def test_a_gradient_that_nothing_can_differentiate_is_off_the_tape():
    slope, value = func.grad_and_value(lambda x: x.square().sum())(wherry.ones(2))
    assert slope.tolist() == [2, 2] and not slope.requires_grad and not value.requires_grad


def test_tied_weights_are_replaced_together_and_put_back():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    own = model[1].weight = model[0].weight
    state = {"0.weight": wherry.full((1, 1), 3.0)}
    assert func.functional_call(model, state, wherry.ones(1), strict=True).item() == 9
    with pytest.raises(RuntimeError, match="1.weight"):
        func.functional_call(model, state, wherry.ones(1), tie_weights=False, strict=True)
    with pytest.raises(RuntimeError):
        func.functional_call(model, state, wherry.ones(5))
    assert model[0].weight is model[1].weight is own


def test_an_ensemble_runs_as_one_call():
    models, x = [nn.BatchNorm1d(2).eval(), nn.BatchNorm1d(2, eps=1e-5).eval()], wherry.randn(3, 2)
    models[1].running_mean.fill_(1)
    run = wherry.vmap(lambda *state: func.functional_call(models[0], state, x))
    expected = wherry.stack([model(x) for model in models])
    wherry.testing.assert_close(run(*func.stack_module_state(models)), expected)
