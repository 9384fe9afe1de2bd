"""What surrounds a model: data, schedules, saving and the habits of scripts written for GPUs."""

import copy

import numpy as np
import torch
import torch.nn as nn
import torch.optim as optim
import torch.utils.data
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, ReduceLROnPlateau, SequentialLR
from torch.utils.data.dataloader import DataLoader
from torch.utils.data.dataset import Dataset


def loader_and_schedules(job):
    class Rows(Dataset):
        def __len__(self):
            return 7

        def __getitem__(self, i):
            return {"x": np.arange(i + 1, dtype=np.float32), "y": i % 2}

    def collate(batch):
        x = nn.utils.rnn.pad_sequence([torch.as_tensor(row["x"]) for row in batch], True)
        return x.sum(1, keepdim=True) / 9, torch.tensor([row["y"] for row in batch])

    model = job.start(nn.Linear(1, 2))
    optimizer = optim.RMSprop(filter(lambda p: p.requires_grad, model.parameters()), lr=0.02)
    phases = [LinearLR(optimizer, 0.1, total_iters=2), CosineAnnealingLR(optimizer, T_max=6)]
    schedule, plateau = SequentialLR(optimizer, phases, [2]), ReduceLROnPlateau(optimizer, "max")

    @job.step
    def step(x, y, update):
        output = model(x.to("cpu", non_blocking=True))
        (nn.functional.cross_entropy(output, y) / 2).backward()
        if update:
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            schedule.step()
        return (torch.max(output.data, 1)[1] == y).sum()

    for _ in range(2):
        batches = DataLoader(Rows(), batch_size=2, collate_fn=collate, pin_memory=False)
        right = sum(step(x, y, i % 2) for i, (x, y) in enumerate(batches))
        plateau.step(right.double() / len(batches.dataset))
        job.show(float(f"{100.0 * right / 7:.2f}"), schedule.get_last_lr(), model.weight)


def saving_and_resuming(job):
    model = job.start(nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)))
    optimizer = optim.Adam(model.parameters(), 0.01)
    schedule = optim.lr_scheduler.MultiStepLR(optimizer, [1, 4])
    job.train(model, lambda: model(job.randn(5, 3)).sin().mean(), optimizer, schedule.step)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    state = {name: part.state_dict() for name, part in parts.items()}
    torch.save({**state, "epoch": 1, "rng": torch.get_rng_state()}, job.folder / "last.pt")
    torch.save([np.float32(0.5), np.int64(2)], job.folder / "scores.pt")
    job.show(torch.load(job.folder / "scores.pt", weights_only=False))
    best = copy.deepcopy(model.state_dict())
    job.train(model, lambda: model(job.randn(5, 3)).sin().mean(), optimizer, schedule.step)
    saved = torch.load(job.folder / "last.pt", map_location=torch.device("cpu"), weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    job.train(model, lambda: model(job.randn(5, 3)).sin().mean(), optimizer, schedule.step)
    del best["0.weight"]
    job.show(len(model.load_state_dict(best, strict=False).missing_keys), model[1].running_var)


def written_for_a_gpu(job):
    import torch.backends.cudnn as cudnn
    from torch.cuda.amp import GradScaler, autocast

    cudnn.benchmark = torch.backends.cudnn.benchmark
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    assert torch.accelerator.is_available() or not torch.mps.is_available()
    assert not torch.jit.is_scripting() and nn.modules.Linear is nn.Linear
    model = nn.DataParallel(job.start(nn.Linear(3, 2))).to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @job.step
    def step(scaler):
        with autocast(), torch.autocast(device.type, enabled=False):
            loss = model(torch.autograd.Variable(job.randn(4, 3))).square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        return loss

    scalers = GradScaler(), torch.amp.GradScaler("cuda", enabled=False)
    job.show(*map(step, scalers), model.module.weight, scalers[0].get_scale())


def own_optimizer_and_function(job):
    from torch.optim.optimizer import Optimizer

    class Lion(Optimizer):
        def __init__(self, params):
            super().__init__(params, {"lr": 0.01})

        @torch.no_grad()
        def step(self, closure=None):
            for group in self.param_groups:
                for p in group["params"]:
                    if len(state := self.state[p]) == 0:
                        state["mean"] = torch.zeros_like(p, memory_format=torch.preserve_format)
                    p.add_((state["mean"] * 0.9 + p.grad * 0.1).sign_(), alpha=-group["lr"])
                    state["mean"].mul_(0.99).add_(p.grad, alpha=0.01)

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, strength):
            ctx.save_for_backward(x)
            ctx.strength = strength
            return x.view_as(x)

        @staticmethod
        def backward(ctx, slope):
            slope = slope.clone()
            slope[ctx.saved_tensors[0] < 0] = 0
            return slope.neg() * ctx.strength, None

    model = job.start(nn.Linear(3, 2))
    optimizer = Lion(model.parameters())
    job.train(model, lambda: Reverse.apply(model(job.randn(4, 3)), 0.5).exp().sum(), optimizer)


def by_hand(job):
    weight, x = job.randn(3, 2).requires_grad_(), job.randn(6, 3)

    @job.step
    def step(weight):
        counts = (x @ weight).exp()
        loss = -(counts / counts.sum(1, keepdims=True))[range(6), [0, 1] * 3].log().mean()
        loss.backward()
        with torch.no_grad():
            weight -= 0.1 * weight.grad
            weight.grad.zero_()
        return loss

    job.show(np.mean([step(weight).item() for _ in range(3)]), np.asarray(weight.detach()))


def scaled_loss(job):
    model, scaler = job.start(nn.Linear(3, 2)), torch.amp.GradScaler("cpu", growth_interval=2)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @job.step
    def step(size):
        optimizer.zero_grad()
        scaler.scale(model(job.randn(4, 3)).square().mean() * size).backward()
        scaler.step(optimizer)
        scaler.update()

    for size in 1, 1e36, 1, 1:
        step(size)
        job.show(model.weight, scaler.get_scale())


def share_of_a_rank(job):
    from torch.utils.data.distributed import DistributedSampler

    for drop_last in False, True:
        job.show(list(DistributedSampler(range(7), 3, 2, shuffle=False, drop_last=drop_last)))
    samplers = [DistributedSampler(range(40), 2, rank) for rank in range(2)]
    first = list(samplers[0])
    job.show(sorted([*first, *samplers[1]]))
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first
