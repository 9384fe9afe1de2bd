import pytest
import torch
from mirror import compare

import wherry
from wherry import distributions as D

MASKED = "D.Categorical(logits=T.tensor([0.0, 1.0, -T.inf]))"


@pytest.mark.parametrize(
    "source",
    [
        "D.Normal(x, 2).icdf(x)",
        "D.Uniform(x, 2).cdf(x * 2) + D.Uniform(x, 2).variance + D.Uniform(x, 2).icdf(x)",
        "D.Bernoulli(x).log_prob(T.tensor(1.0)) + D.Bernoulli(x).stddev",
        "D.Categorical(x).log_prob(T.tensor([[0], [2], [1]]))",
        "D.kl_divergence(D.Bernoulli(x), D.Bernoulli(logits=x * 3))",
        "D.kl_divergence(D.Uniform(x, 1), D.Uniform(0.5, 2)).clamp(max=9)",
        "D.kl_divergence(*(D.Independent(D.Normal(x * n, n), 2) for n in (1, 2)))",
        *(
            f"[(d := D.{made}).mean, d.variance, d.log_prob({value}), d.entropy(), "
            f"D.kl_divergence(d, D.{made.replace('x', '(x * x)').replace('E(x * x)', 'Ex')})]"
            for made, value in [
                ("Gamma(x, 2 - x)", "x"),
                ("beta.Beta(x * 3, 2 - x)", "x"),
                ("Dirichlet(x * 3)", "x.softmax(1)"),
                ("Laplace(x, 2 - x)", "x * 3"),
                ("Exponential(x)", "x"),
                ("LogNormal(x, 2 - x)", "x"),
                ("OneHotCategorical(x)", "T.eye(3)[1:]"),
            ]
        ),
        "[(d := D.Gumbel(x, 2 - x)).mean, d.variance, d.entropy(), d.log_prob(x * 2), d.cdf(-x)]",
        "[D.Laplace(x, 2).cdf(1 - x), D.Exponential(x).cdf(x), D.Bernoulli(x).mode]",
        "D.Poisson(x).log_prob(T.arange(3.0)) + D.kl_divergence(D.Poisson(x), D.Poisson(2))",
        "[(d := D.MixtureSameFamily(D.Categorical(x[0]), D.Independent(D.Normal(x.T, 2), 1))).mean,"
        " d.variance, d.log_prob(x.T)]",
        "D.TransformedDistribution(D.Normal(x, 2), [D.TanhTransform(), D.AffineTransform(1, -x, 1),"
        " D.SigmoidTransform()]).log_prob((1 + x * x).sigmoid())",
        f"D.kl_divergence({MASKED}, D.Categorical(x)) + {MASKED}.entropy()",
        f"D.kl_divergence(D.Categorical(x), {MASKED}).detach()",
    ],
)
def test_values_and_gradients_match_pytorch(source):
    compare(f"lambda x, D=T.distributions: {source}", "u(2, 3)")


@pytest.mark.parametrize("static", [False, True])
def test_samples_have_the_right_moments(static):
    wherry.manual_seed(0)
    x = wherry.tensor([0.2, 0.7])
    coin, choice = D.Bernoulli(x), D.Categorical(wherry.stack([1 - x, x], 1))
    plain = [
        *(kind(x, 1 - x) for kind in (D.Normal, D.Beta, D.Laplace, D.Gumbel)),
        *(D.Uniform(x, 1), D.Gamma(x * 4, 3), D.Exponential(x + 1), D.LogNormal(-x, x)),
        *(kind(x) for kind in (D.Dirichlet, D.OneHotCategoricalStraightThrough, D.Poisson)),
        D.MixtureSameFamily(D.Categorical(x), D.Normal(wherry.stack([x, -2 * x]), 0.1)),
    ]
    pairs = [(d, d) for d in (*plain, coin)] + [(choice, coin)]
    for source, like in pairs:
        draw = wherry.to_static(source.sample) if static else source.sample
        samples = draw((8000,)).float()
        wherry.testing.assert_close(samples.mean(0), like.mean, atol=0.05, rtol=0)
        wherry.testing.assert_close(samples.std(0), like.stddev, atol=0.05, rtol=0)


@pytest.mark.parametrize("T", [wherry, torch], ids=["wherry", "torch"])
@pytest.mark.parametrize(
    "source",
    [
        "Normal(0.0, 0.0)",
        "Uniform(1.0, 0.0)",
        "Bernoulli(1.5)",
        "Bernoulli()",
        "Categorical(logits=T.tensor([0, T.nan]))",
        "Categorical(T.ones(2)).log_prob(T.tensor(2))",
    ],
)
def test_bad_arguments_are_refused(T, source):
    T.distributions.Distribution.set_default_validate_args(True)  # torch.compile switches it off.
    with pytest.raises(ValueError):
        eval(f"T.distributions.{source}")


def test_a_gamma_sample_keeps_its_quantile_as_the_shape_moves():
    wherry.manual_seed(0)
    shape = wherry.logspace(-0.7, 3, 200, dtype=wherry.float64).requires_grad_()
    sample = D.Gamma(shape, 1).rsample()
    sample.sum().backward()
    a, x = torch.from_dlpack(shape.detach()), torch.from_dlpack(sample.detach())
    torch.testing.assert_close(
        torch.from_dlpack(shape.grad), torch._standard_gamma_grad(a, x), rtol=5e-3, atol=0
    )


def test_large_poisson_rates_have_their_moments():
    wherry.manual_seed(0)
    counts = wherry.poisson(wherry.tensor([0.0, 30.0, 2000.0]).expand(2000, 3))
    assert counts.mean(0).tolist() == pytest.approx([0, 30, 2000], rel=0.02)
    assert counts.var(0).tolist() == pytest.approx([0, 30, 2000], rel=0.1)


def test_a_cached_transform_inverts_where_it_saturates():
    squashed = D.TransformedDistribution(D.Normal(20.0, 1.0), D.TanhTransform(cache_size=1))
    assert squashed.log_prob(squashed.rsample()).isfinite()
