import pytest
import torch

import wherry

CALLS = [
    "jacobian(lambda a: a.exp().sum(0), x)",
    "jacobian(lambda a, b: (a.sin() @ b, b * 2), (x, y))",
    "vjp(lambda a, b: a.tanh() @ b, (x, y), y[:2])",
    "jvp(lambda a, b: (a.tanh() @ b, b), (x, y), (x * 2, y + 1))",
    "hessian(lambda a, b: (a @ b).square().sum(), (x, y))",
    "hessian(lambda b: b.sum(), y)",
    "hvp(lambda b: b.logsumexp(0), y, y * 3)",
    "vhp(lambda a, b: (a @ b).exp().sum(), (x, y), (x, y))",
    "jacobian(lambda b: F.jacobian(lambda c: c**3, b, create_graph=True), y)",
]


def listed(value):
    return [*map(listed, value)] if isinstance(value, tuple) else torch.tensor(value.tolist())


@pytest.mark.parametrize("call", CALLS)
def test_derivatives_are_pytorchs(call):
    def result(T):
        x, y = T.arange(6.0).view(2, 3) / 7, T.tensor([0.5, -1.0, 0.25])
        with T.no_grad():
            return listed(eval(f"F.{call}", {"F": T.autograd.functional, "x": x, "y": y}))

    torch.testing.assert_close(result(wherry), result(torch))


def test_strict_refuses_an_input_that_is_not_used():
    with pytest.raises(RuntimeError, match="independent"):
        wherry.autograd.functional.jacobian(lambda a, b: a * 2, (wherry.ones(1),) * 2, strict=True)
