"""Seeded random training jobs: tables, branches, in-place writes, several losses and optimizers."""

import random

import wherry
import wherry.nn.functional as F
from wherry import nn

WIDTH, ROWS, CLASSES = 16, 24, 50


def _written_in_part(x, y):
    x = x.clone()
    x[:, 2:9] = y[:, 4:11]
    return x


def _attended(x, y):
    return F.softmax(x @ y.t() / 4, -1) @ y


BINARY = [
    lambda x, y: x + y,
    lambda x, y: x * y.sigmoid(),
    lambda x, y: (x * 0.5).add_(y).relu_(),
    lambda x, y: wherry.cat([x[:, :5], y[:, 5:]], 1),
    lambda x, y: x - y.detach().mean(0),
    _written_in_part,
    _attended,
]


class Stored(nn.Module):
    """A weight that is stored transposed, or used in a way that cannot be tiled."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.weight = nn.Parameter(wherry.randn(WIDTH, 3 * WIDTH) / 4)
        self.bias = nn.Parameter(wherry.randn(3 * WIDTH))

    def forward(self, x):
        weight = [self.weight, self.weight * 0.9, self.weight.flip(0)][self.kind]
        return F.linear((x @ weight + self.bias).tanh(), self.weight) / 4


def _layer(rng):
    return rng.choice(
        [
            lambda: nn.Linear(WIDTH, WIDTH, bias=rng.random() < 0.5),
            lambda: nn.Sequential(nn.Linear(WIDTH, 40), nn.GELU(), nn.Linear(40, WIDTH)),
            lambda: nn.LayerNorm(WIDTH),
            lambda: nn.BatchNorm1d(WIDTH),
            lambda: nn.Dropout(0.3),
            lambda: Stored(rng.randrange(3)),
            nn.Tanh,
        ]
    )()


class Net(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.table = nn.Embedding(CLASSES, WIDTH, padding_idx=rng.choice([None, 7]))
        self.layers = nn.ModuleList(_layer(rng) for _ in range(rng.randint(1, 5)))
        self.head = nn.Linear(WIDTH, CLASSES, bias=rng.random() < 0.5)
        if rng.random() < 0.5:
            self.head.weight = self.table.weight
        self.wiring = [
            (rng.choice([*BINARY, None, None]), rng.randrange(len(self.layers)), rng.randint(0, i))
            for i in range(rng.randint(2, 12))
        ]
        for parameter in list(self.parameters())[:-1]:
            parameter.requires_grad_(rng.random() < 0.85 or parameter is self.head.weight)

    def forward(self, ids):
        values = [self.table(ids)]
        for join, layer, other in self.wiring:
            x = self.layers[layer](values[-1])
            values.append(join(x, values[other]).tanh() if join else x)
        return self.head(values[-1].tanh())


def _optimizer(rng, parameters):
    # Adam's eps is large, or it would blow rounding in gradients near zero up to whole steps.
    return rng.choice(
        [
            lambda: wherry.optim.SGD(parameters, lr=0.02),
            lambda: wherry.optim.SGD(parameters, lr=0.02, momentum=0.9, weight_decay=0.1),
            lambda: wherry.optim.AdamW(parameters, lr=0.01, eps=0.1),
            lambda: wherry.optim.RMSprop(parameters, lr=0.01, eps=0.1),
        ]
    )()


def random_job(seed):
    rng = random.Random(seed)
    # In float64, so that the comparison can be strict.
    net = Net(rng).double()
    parameters = [p for p in net.parameters() if p.requires_grad]
    cut = rng.choice([0, 0, len(parameters) // 2])
    optimizers = [_optimizer(rng, part) for part in (parameters[:cut], parameters[cut:]) if part]
    batches = [wherry.randint(0, CLASSES, (2, ROWS)) for _ in range(rng.choice([1, 1, 2]))]
    for batch in batches:
        batch[1, rng.randrange(1, ROWS) :: rng.randint(1, 2)] = -100
    settings = {
        "reduction": rng.choice(["mean", "sum", "none"]),
        "label_smoothing": rng.choice([0.0, 0.1]),
        "weight": rng.choice([None, wherry.rand(CLASSES).double() + 0.5]),
    }
    finish = rng.choice([lambda x: x.mean(), lambda x: x.sum() / 7, lambda x: (x + 1).log().mean()])
    clip, keeps = rng.random() < 0.5, rng.choice(["none", "none", "new", "summed"])

    def step():
        if keeps == "new":
            net.zero_grad()
        total = 0
        for batch in batches:
            loss = finish(F.cross_entropy(net(batch[0]), batch[1], **settings))
            loss.backward()
            total = total + loss.detach()
        if clip:
            nn.utils.clip_grad_norm_(parameters, 0.5)
        for optimizer in optimizers:
            optimizer.step()
        if keeps == "none":
            net.zero_grad()
        return total

    def state():
        return [*net.state_dict().values(), *(p.grad for p in parameters if p.grad is not None)]

    return step, state
