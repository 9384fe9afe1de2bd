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
    pairs = [(d, d) for d in (D.Normal(x, 1 - x), D.Uniform(x, 1), coin)] + [(choice, coin)]
    for source, like in pairs:
        draw = wherry.to_static(source.sample) if static else source.sample
        samples = draw((4000,)).float()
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
    with pytest.raises(ValueError):
        eval(f"T.distributions.{source}")
