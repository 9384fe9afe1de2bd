"""Losses with little in weights and inputs, and intermediates of about 400 MiB each.

They are written as a PyTorch user would, with no thought for memory. Each function gives the
model to train and a function for the loss.
"""

import numpy as np

from models.reference import F, T

nn = T.nn
BATCH, LENGTH, WIDTH, CLASSES = 4, 512, 64, 50_000


def _normal(*shape, seed=1):
    return T.tensor(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))


def _integers(high, *shape):
    return T.tensor(np.random.default_rng(2).integers(0, high, shape))


def _head(loss_of):
    """`loss_of` takes logits [batch, length, classes], their targets, and the inputs."""

    def make():
        model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, CLASSES))
        x, target = _normal(BATCH, LENGTH, WIDTH), _integers(CLASSES, BATCH, LENGTH)
        return model, lambda: loss_of(model(x), target, x)

    return make


def _picked(logits, target):
    return F.log_softmax(logits, -1).gather(-1, target.unsqueeze(-1)).squeeze(-1)


def _cross_entropy(logits, target):
    return F.cross_entropy(logits.flatten(0, 1), target.flatten())


def _preference(logits, target, _):
    chosen, rejected = _picked(logits[:, :-1], target[:, 1:]).sum(-1).chunk(2)
    return -F.logsigmoid(0.1 * (chosen - rejected)).mean()


def _soft_cap(logits, target, _):
    logits = 30 * T.tanh(logits / 30)
    return _cross_entropy(logits, target) + 1e-4 * logits.logsumexp(-1).square().mean()


def _focal(logits, target, _):
    picked = _picked(logits, target)
    return (-((1 - picked.exp()) ** 2) * picked).mean()


def _with_accuracy(logits, target, _):
    return _cross_entropy(logits, target) + (logits.argmax(-1) == target).float().mean()


def _indexed(logits, target, _):
    rows = F.log_softmax(logits.flatten(0, 1), -1)
    return -rows[T.arange(len(rows)), target.flatten()].mean()


def distillation():
    teacher = _normal(CLASSES, WIDTH, seed=3) / 8

    def loss_of(logits, _, x):
        wanted = F.softmax(F.linear(x, teacher) / 2, -1)
        return F.kl_div(F.log_softmax(logits / 2, -1), wanted, reduction="batchmean")

    return _head(loss_of)()


def mlp():
    hidden = [layer for _ in range(2) for layer in (nn.Linear(256, 256), nn.GELU())]
    model = nn.Sequential(nn.Linear(12, 256), nn.ReLU(), *hidden, nn.Linear(256, 10))
    x, target = _normal(400_000, 12), _integers(10, 400_000)
    return model, lambda: F.cross_entropy(model(x), target)


def _convolutions(norm):
    def make():
        model = nn.Sequential(
            *(nn.Conv2d(3, 64, 3, padding=1), norm(), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3, padding=1), norm(), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)),
        )
        x, target = _normal(96, 3, 128, 128), _integers(10, 96)
        return model, lambda: F.cross_entropy(model(x), target)

    return make


def attention():
    batch, heads, length, width = 2, 8, 2560, 128
    model = nn.ModuleList([nn.Linear(width, 3 * width), nn.Linear(width, width)])
    x = _normal(batch, length, width)
    hidden = T.ones(length, length, dtype=T.bool).triu(1)

    def loss():
        q, k, v = model[0](x).view(batch, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(-2, -1) / 4).masked_fill(hidden, -float("inf"))
        mixed = (scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape)
        return (model[1](mixed) - x).square().mean()

    return model, loss


def _contrastive(both_ways):
    def make():
        towers = nn.ModuleList([nn.Linear(128, 128), nn.Linear(128, 128)])
        inputs = _normal(10_000, 128), _normal(10_000, 128, seed=4)

        def loss():
            a, b = (F.normalize(tower(x), dim=-1) for tower, x in zip(towers, inputs))
            scores, labels = a @ b.T / 0.07, T.arange(len(a))
            one_way = F.cross_entropy(scores, labels)
            return (one_way + F.cross_entropy(scores.T, labels)) / 2 if both_ways else one_way

        return towers, loss

    return make


STEPS = {
    "cross_entropy": _head(lambda logits, target, _: _cross_entropy(logits, target)),
    "gather": _head(lambda logits, target, _: -_picked(logits, target).mean()),
    "indexed": _head(_indexed),
    "preference": _head(_preference),
    "soft_cap": _head(_soft_cap),
    "distillation": distillation,
    "focal": _head(_focal),
    "accuracy": _head(_with_accuracy),
    "mlp": mlp,
    "group_norm": _convolutions(lambda: nn.GroupNorm(8, 64)),
    "batch_norm": _convolutions(lambda: nn.BatchNorm2d(64)),
    "attention": attention,
    "contrastive": _contrastive(both_ways=False),
    "contrastive_both_ways": _contrastive(both_ways=True),
}
