"""Muon for the hidden matrices, AdamW for the rest, and a moving average of the weights."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self, tokens: int, width: int):
        super().__init__()
        self.embed, self.head = nn.Embedding(tokens, width), nn.Linear(width, tokens, bias=False)
        self.up, self.down = nn.Linear(width, 2 * width, False), nn.Linear(2 * width, width, False)
        self.mix = nn.Parameter(torch.tensor([1.0, 0.5]))
        self.head.weight.detach().zero_()

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        x = F.rms_norm(self.embed(ids), (self.embed.embedding_dim,))
        x = self.mix[0] * x + self.mix[1] * self.down(F.relu(self.up(x)).square())
        logits = 30 * torch.tanh(self.head(x).float() / 30)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


model = Model(13, 16)
average = copy.deepcopy(model).requires_grad_(False)
rest = [model.embed.weight, model.head.weight, model.mix]
optimizers = [
    torch.optim.Muon([model.up.weight, model.down.weight], lr=0.02, weight_decay=0),
    torch.optim.AdamW(rest, lr=0.03, betas=(0.8, 0.95)),
]
schedules = [torch.optim.lr_scheduler.LambdaLR(o, lambda at: 1 - at / 30) for o in optimizers]
ids = torch.randint(13, (4, 9), dtype=torch.int32)
targets = ((ids * 3 + 1) % 13).long()
before = average(ids, targets).item()
for step in range(20):
    model(ids, targets).backward()
    optimizers[0].param_groups[0]["momentum"] = 0.85 + 0.005 * step
    for optimizer, schedule in zip(optimizers, schedules):
        optimizer.step()
        schedule.step()
    model.zero_grad(set_to_none=True)
    with torch.no_grad():
        torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), 0.3)
with torch.inference_mode():
    after = average(ids, targets).item()
