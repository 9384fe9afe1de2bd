"""What PyTorch's OpInfo samples leave out: failures, singular matrices, size and recording."""

import pytest
import torch

import wherry
from wherry import linalg
from wherry.testing import assert_close


def test_a_failure_names_the_matrix():
    batch = wherry.stack([wherry.eye(2), wherry.ones(2, 2)])
    with pytest.raises(linalg.LinAlgError, match="matrix 1 of the batch is singular"):
        linalg.inv(batch)
    with pytest.raises(linalg.LinAlgError, match="not positive-definite"):
        linalg.cholesky(-wherry.eye(2))
    assert linalg.cholesky_ex(batch).info.tolist() == [0, 2]


def test_the_determinant_of_a_singular_matrix_has_its_cofactors_as_gradient():
    a = wherry.tensor([[0.0, 2.0], [0.0, 3.0]], requires_grad=True)
    determinant = a.det()
    determinant.backward()
    assert determinant.item() == 0
    assert_close(a.grad, wherry.tensor([[3.0, 0.0], [-2.0, 0.0]]))


@pytest.mark.parametrize("name", ["inv", "svdvals", "eigvalsh", "pinv", "cholesky", "matrix_exp"])
@pytest.mark.parametrize("size", [3, 21])
def test_float64_keeps_its_precision(name, size):
    a = torch.randn(size, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    a = a @ a.T / size + torch.eye(size) / 10
    function = getattr(linalg, name)
    found = (wherry.to_static(function) if size == 3 else function)(a)
    assert_close(found, wherry.as_tensor(getattr(torch.linalg, name)(a)), rtol=1e-10, atol=1e-11)


def test_singular_values_refuse_a_second_derivative():
    a = wherry.tensor([[1.0, 2.0], [0.5, 3.0]], requires_grad=True)
    (first,) = wherry.autograd.grad(linalg.svdvals(a)[0], a, create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        first.square().sum().backward()


def test_multivariate_normal_is_pytorchs():
    def results(T):
        matrix, loc = T.tensor([[2.0, 0.5], [0.5, 1.0]]), T.tensor([[0.0, 1.0], [2.0, -1.0]])
        p = T.distributions.MultivariateNormal(loc, matrix)
        q = T.distributions.MultivariateNormal(loc[0], precision_matrix=matrix)
        found = (
            p.log_prob(loc.flip(0)),
            p.entropy(),
            q.variance,
            T.distributions.kl_divergence(p, q),
        )
        return [wherry.as_tensor(x) for x in found]

    assert_close(results(wherry), results(torch))
