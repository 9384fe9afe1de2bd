"""Regression with averaged weights, logged to TensorBoard."""

import torch
from torch.optim.swa_utils import AveragedModel
from torch.utils.tensorboard import SummaryWriter

x = torch.arange(-3, 3, 0.1).view(-1, 1)
y = -2 * x + 1 + 0.1 * torch.randn(x.size())
model, criterion = torch.nn.Linear(1, 1), torch.nn.MSELoss()
average = AveragedModel(model)
optimizer = torch.optim.ASGD(model.parameters(), lr=0.1)
before = criterion(model(x), y).item()
with SummaryWriter("runs/regression") as writer:
    for epoch in range(20):
        loss = criterion(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        writer.add_scalar("Loss/train", loss, epoch)
        writer.add_histogram("weight", model.weight, epoch)
        if epoch > 10:
            average.update_parameters(model)
    after = criterion(average(x), y).item()
    writer.add_scalars("Loss", {"first": before, "last": loss})
    writer.add_hparams({"lr": 0.1, "optimizer": "ASGD"}, {"hparam/loss": loss})
    writer.flush()
