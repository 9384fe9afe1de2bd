"""Compares a converted model with its original."""

import copy

import numpy as np
import torch

import wherry


def assert_same(ours, theirs, name=""):
    np.testing.assert_allclose(
        ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-3, atol=1e-4, err_msg=name
    )


def converted(batch):
    return {name: wherry.tensor(x.numpy()) for name, x in batch.items()}


def train(T, model, batches, loss_of, wrap=lambda step: step):
    optimizer = T.optim.SGD(model.parameters(), lr=0.02, momentum=0.5)

    @wrap
    def step(batch):
        optimizer.zero_grad()
        loss = loss_of(model(**batch))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [step(batch).item() for batch in batches]


def check_training(original, make_batch, loss_of, output_of):
    """Outputs, gradients, and five recorded steps whose last batch is short."""
    reference, model = copy.deepcopy(original), wherry.from_torch(original)
    assert list(model.state_dict()) == list(original.state_dict())
    assert [n for n, _ in model.named_parameters()] == [n for n, _ in original.named_parameters()]

    batch = make_batch(4)
    ours, theirs = model(**converted(batch)), reference(**batch)
    assert_same(output_of(ours), output_of(theirs))
    loss_of(ours).backward()
    loss_of(theirs).backward()
    for (name, a), b in zip(model.named_parameters(), reference.parameters()):
        assert (a.grad is None) == (b.grad is None), name
        if b.grad is not None:
            assert_same(a.grad, b.grad, name)

    batches = [make_batch(size) for size in (4, 4, 4, 4, 3)]
    losses = train(wherry, model, map(converted, batches), loss_of, wherry.to_static)
    np.testing.assert_allclose(losses, train(torch, reference, batches, loss_of), rtol=1e-3)
    assert model.write_back() is original
    for name, value in reference.state_dict().items():
        assert_same(original.state_dict()[name], value, name)
    return model
