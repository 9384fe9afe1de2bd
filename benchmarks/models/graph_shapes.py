"""Training steps whose graphs are not a chain of blocks, for any framework with PyTorch's API.

Each function takes a batch size and gives a step, which takes no arguments and returns the loss.
"""

import itertools
import math

import numpy as np

from models.reference import F, T, initialize, nn


def noise(*shape, seed=1):
    return T.from_numpy(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))


def classes(count, *shape):
    return T.from_numpy(np.random.default_rng(2).integers(0, count, shape))


def training(model, loss_of):
    optimizer = T.optim.Adam(initialize(model).parameters(), 1e-3)

    def step():
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        return loss

    return step


def convolutions(*widths):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths=(16, 32, 64, 128)):
        super().__init__()
        pairs = list(itertools.pairwise((3, *widths)))
        self.down = nn.ModuleList(convolutions(a, b, b) for a, b in pairs)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[:0:-1])
        self.up = nn.ModuleList(convolutions(2 * a, a, a) for a, _ in pairs[:0:-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up):
            x = block(T.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


def skips(batch):
    images, labels = noise(batch, 3, 128, 128), classes(4, batch, 128, 128)
    return training(UNet(), lambda model: F.cross_entropy(model(images), labels))


class DenseNet(nn.Module):
    def __init__(self, depth=12, growth=12):
        super().__init__()
        self.stem = nn.Conv2d(3, growth, 3, padding=1)
        widths = [growth * i for i in range(1, depth + 1)]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(n), nn.ReLU(), nn.Conv2d(n, growth, 3, padding=1))
            for n in widths
        )
        self.head = nn.Linear(growth * (depth + 1), 10)

    def forward(self, x):
        features = [self.stem(x)]
        for layer in self.layers:
            features.append(layer(T.cat(features, 1)))
        return self.head(T.cat(features, 1).mean((2, 3)))


def dense(batch):
    images, labels = noise(batch, 3, 32, 32), classes(10, batch)
    return training(DenseNet(), lambda model: F.cross_entropy(model(images), labels))


def unrolled(batch, length=500, width=128):
    inputs, labels = noise(length, batch, 8), classes(10, batch)

    def loss_of(model):
        state, loss = None, 0
        for x in inputs:
            state = model["cell"](x, state)
            loss = loss + F.cross_entropy(model["head"](state[0]), labels)
        return loss / length

    model = nn.ModuleDict({"cell": nn.LSTMCell(8, width), "head": nn.Linear(width, 10)})
    return training(model, loss_of)


class SpelledOutBlock(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (
            self.qkv(self.norm(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        )
        scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
        scores = scores.masked_fill(T.ones(length, length).tril() == 0, float("-inf"))
        mixed = scores.softmax(-1) @ v
        return x + self.proj(mixed.transpose(1, 2).reshape(batch, length, width))


def attention(batch, length=512, width=64):
    tokens = classes(256, batch, length + 1)
    blocks = [SpelledOutBlock(width) for _ in range(6)]
    model = nn.Sequential(nn.Embedding(256, width), *blocks, nn.Linear(width, 256))
    inputs, targets = tokens[:, :-1], tokens[:, 1:].flatten()
    return training(model, lambda model: F.cross_entropy(model(inputs).flatten(0, 1), targets))


def adversarial(batch):
    generator = nn.Sequential(
        nn.ConvTranspose2d(8, 32, 4, 2, 1),
        convolutions(32, 32, 32),
        nn.Upsample(scale_factor=2),
        convolutions(32, 16, 16),
        nn.Conv2d(16, 3, 3, padding=1),
        nn.Tanh(),
    )
    critic = nn.Sequential(convolutions(3, 16, 16), nn.Conv2d(16, 1, 4, 4))
    optimizers = [T.optim.Adam(initialize(m).parameters(), 2e-4) for m in (critic, generator)]
    codes, real = noise(batch, 8, 16, 16), noise(batch, 3, 64, 64, seed=3).tanh()

    def judged(images, label):
        scores = critic(images)
        return F.binary_cross_entropy_with_logits(scores, T.full_like(scores, label))

    def descend(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    def step():
        fake = generator(codes)
        loss = descend(optimizers[0], judged(real, 1) + judged(fake.detach(), 0))
        return loss + descend(optimizers[1], judged(fake, 1))

    return step


# At these batch sizes, activations are over two thirds of PyTorch's peak.
SHAPES = {
    "skips": (skips, 32),
    "dense": (dense, 96),
    "unrolled": (unrolled, 512),
    "attention": (attention, 24),
    "adversarial": (adversarial, 128),
}
