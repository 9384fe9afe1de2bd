"""Training jobs that are no plain stack of layers, written with no thought for memory."""

import itertools

from plan.trials import training

import wherry
import wherry.nn.functional as F
from wherry import nn


def _convolutions(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(),
    )


def unet(batch=16, side=16, width=4):
    widths = [3, width, 2 * width, 4 * width]
    down = nn.ModuleList(_convolutions(a, b) for a, b in itertools.pairwise(widths))
    up = nn.ModuleList(_convolutions(3 * w, w) for w in (2 * width, width))
    last = nn.Conv2d(width, 2, 1)
    images, labels = wherry.randn(batch, 3, side, side), wherry.randint(0, 2, (batch, side, side))

    def loss():
        x, skips = down[0](images), []
        for block in down[1:]:
            skips.append(x)
            x = block(F.max_pool2d(x, 2))
        for block in up:
            x = block(wherry.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1))
        return F.cross_entropy(last(x), labels)

    return training(nn.ModuleList([down, up, last]), loss)


def densenet(batch=4, side=8, growth=4, depth=8):
    layers = nn.ModuleList(
        nn.Sequential(nn.BatchNorm2d(n), nn.ReLU(), nn.Conv2d(n, growth, 3, padding=1))
        for n in range(growth, growth * (depth + 1), growth)
    )
    head = nn.Linear(growth * (depth + 1), 5)
    images, labels = wherry.randn(batch, growth, side, side), wherry.randint(0, 5, (batch,))

    def loss():
        features = [images]
        for layer in layers:
            features.append(layer(wherry.cat(features, 1)))
        return F.cross_entropy(head(wherry.cat(features, 1).mean((2, 3))), labels)

    return training(nn.ModuleList([layers, head]), loss)


def unrolled_cell(batch=32, width=16, length=60):
    cell, head = nn.LSTMCell(8, width), nn.Linear(width, 1)
    inputs = wherry.randn(length, batch, 8)

    def loss():
        state, total = None, 0
        for x in inputs:
            state = cell(x, state)
            total = total + head(state[0]).square().mean()
        return total / length

    return training(nn.ModuleList([cell, head]), loss, clip=1.0)


def attention_by_hand(batch=2, length=48, width=16, depth=6):
    layers = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(depth))
    inputs = wherry.randn(batch, length, width)
    hidden = wherry.ones(length, length).triu(1) > 0

    def loss():
        x = inputs
        for layer in layers:
            q, k, v = layer(x).view(batch, length, 3, 4, -1).permute(2, 0, 3, 1, 4)
            scores = (q @ k.transpose(-2, -1) / width**0.5).masked_fill(hidden, -float("inf"))
            mixed = F.dropout(scores.softmax(-1), 0.1) @ v
            x = F.layer_norm(x + mixed.transpose(1, 2).reshape(x.shape), (width,))
        return (x - inputs).square().mean()

    return training(layers, loss)


def two_optimizers(batch=256, width=16, depth=6):
    def stack(outputs):
        hidden = [m for _ in range(depth) for m in (nn.Linear(width, width), nn.LeakyReLU(0.2))]
        return nn.Sequential(*hidden, nn.Linear(width, outputs))

    maker, judge = stack(width), stack(1)
    optimizers = [wherry.optim.Adam(net.parameters(), eps=0.01) for net in (maker, judge)]
    real = wherry.randn(batch, width)

    def improve(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    def step():
        fake = maker(wherry.randn(batch, width))
        judged = F.softplus(-judge(real)).mean() + F.softplus(judge(fake.detach())).mean()
        return improve(optimizers[1], judged) + improve(
            optimizers[0], F.softplus(-judge(fake)).mean()
        )

    return step, lambda: [*maker.parameters(), *judge.parameters()]


SHAPES = [unet, densenet, unrolled_cell, attention_by_hand, two_optimizers]
