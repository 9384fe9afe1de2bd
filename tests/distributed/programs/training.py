"""Trains on several ranks, and compares with one process on the whole batch. Takes a folder."""

import contextlib
import sys

import pytest

import wherry
from wherry import distributed as dist
from wherry import nn, optim
from wherry.testing import assert_close

# The largest weight needs several times the whole buffer.
dist.init_process_group(buffer="64KiB")
rank, size = dist.get_rank(), dist.get_world_size()
folder = sys.argv[1]


def make_model(seed=0):
    wherry.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(7, 301), nn.Tanh(), nn.Linear(301, 203), nn.Tanh(), nn.Linear(203, 1)
    )


wherry.manual_seed(1)
BATCHES = [(wherry.randn(6 * size, 7), wherry.randn(6 * size, 1)) for _ in range(3)]


def train(model, optimizer, clip, rows, wrap=lambda step: step, no_sync=contextlib.nullcontext):
    def step(x, y):
        optimizer.zero_grad()
        with no_sync():
            ((model(x[::2]) - y[::2]).square().mean() / 2).backward()
        ((model(x[1::2]) - y[1::2]).square().mean() / 2).backward()
        if clip is not None:
            clip(0.05)
        optimizer.step()

    run = wrap(step)
    for x, y in BATCHES:
        run(x[rows], y[rows])


def clipper(model):
    return lambda norm: nn.utils.clip_grad_norm_(model.parameters(), norm)


def assert_same(model, expected, tolerance=1e-5):
    for a, b in zip(model.parameters(), expected.parameters()):
        assert_close(a.detach(), b.detach(), atol=tolerance, rtol=0)
        everyone = [wherry.empty_like(a) for _ in range(size)]
        dist.all_gather(everyone, a)
        assert all(wherry.equal(a, other) for other in everyone)


OWN = slice(6 * rank, 6 * rank + 6)
# Ranks may have different budgets, and so different plans.
MODES = [lambda step: step, lambda step: wherry.to_static(step, memory="4GiB" if rank else None)]
RULES = [
    lambda params: optim.SGD(params, lr=0.5, momentum=0.9),
    lambda params: optim.AdamW(params, lr=0.01, eps=1e-4),
    lambda params: optim.AdamW8bit(params, lr=0.01, eps=1e-4),
]
for number, rule in enumerate(RULES):
    # A last bit of difference can change an 8-bit code.
    tolerance = 1e-3 if number == 2 else 1e-5
    alone = make_model()
    whole = rule(alone.parameters())
    train(alone, whole, clipper(alone), slice(None))
    for mode in MODES:
        model = nn.parallel.DistributedDataParallel(make_model(seed=rank))
        train(model, rule(model.parameters()), clipper(model), OWN, mode, model.no_sync)
        assert_same(model, alone, tolerance)

        model = make_model()
        sharded = dist.ShardedOptimizer(rule(model.parameters()))
        no_sync = sharded.no_sync if number == 0 else contextlib.nullcontext
        train(model, sharded, sharded.clip_grad_norm_, OWN, mode, no_sync)
        assert_same(model, alone, tolerance)
    held = [sum(t.nbytes for s in o.state.values() for t in s.values()) for o in (sharded, whole)]
    assert held[0] < held[1] / size + 16384

    # Only rank 0 is given a folder that exists.
    own_folder = f"{folder}/{number}" if rank == 0 else f"{folder}/absent"
    dist.checkpoint.save(own_folder, model, sharded, extra={"seen": wherry.arange(3)})
    resumed = make_model(seed=5)
    again = dist.ShardedOptimizer(rule(resumed.parameters()))
    assert dist.checkpoint.load(own_folder, resumed, again)["seen"].tolist() == [0, 1, 2]
    single = make_model(seed=6)
    unsharded = rule(single.parameters())
    for turn in range(size):
        if turn == rank:
            wherry.checkpoint.load(f"{folder}/{number}", single, unsharded)
        dist.barrier()
    train(model, sharded, None, OWN)
    train(resumed, again, None, OWN)
    train(single, unsharded, None, slice(None))
    assert_same(resumed, model, 0)
    assert_same(resumed, single, 10 * tolerance)

# Tiles that line up with neither the buckets nor the shards.
wherry._C.set_plan_thresholds(tile_bytes=50_000)
with wherry.disk(folder):
    on_disk = make_model()
sharded = dist.ShardedOptimizer(RULES[1](on_disk.parameters()))
train(
    on_disk,
    sharded,
    sharded.clip_grad_norm_,
    OWN,
    lambda step: wherry.to_static(step, memory="4GiB", offload=folder, verify=True),
)
alone = make_model()
train(alone, RULES[1](alone.parameters()), clipper(alone), slice(None))
assert_same(on_disk, alone)
assert {t._state for t in sharded.state[on_disk[2].weight].values() if t.ndim} == {"disk"}

with pytest.raises(FileNotFoundError, match="holds no checkpoint"):
    dist.checkpoint.load(f"{folder}/absent", resumed, again)
with pytest.raises(TypeError, match="Adafactor cannot be sharded"):
    dist.ShardedOptimizer(optim.Adafactor(make_model().parameters()))
with pytest.raises(RuntimeError, match=r"rank 0 has weight.*\[1, 2\], rank 1 has"):
    nn.parallel.DistributedDataParallel(nn.Linear(2 + rank, 1))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList(nn.Parameter(wherry.ones(3)) for _ in range(size + 1))

    def forward(self):
        return self.weights[rank].sum()


with pytest.raises(RuntimeError, match="find_unused_parameters"):
    strict = nn.parallel.DistributedDataParallel(Branches())
    strict().backward()
tolerant = nn.parallel.DistributedDataParallel(Branches(), find_unused_parameters=True)
tolerant().backward()
*used, unused = tolerant.module.weights
assert unused.grad is None
for weight in used:
    assert_close(weight.grad, wherry.full((3,), 1 / size))
print("ok")
