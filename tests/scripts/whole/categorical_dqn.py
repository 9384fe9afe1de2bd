"""Q-learning of a distribution of returns, with a target network."""

import numpy as np
import torch
import torch.nn as nn
import torch.optim as optim

ATOMS, rng = 11, np.random.default_rng(0)


class QNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("atoms", torch.linspace(-2, 2, steps=ATOMS))
        self.network = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2 * ATOMS))

    def get_action(self, x, action=None):
        pmfs = torch.softmax(self.network(x).view(len(x), 2, ATOMS), dim=2)
        if action is None:
            action = torch.argmax((pmfs * self.atoms).sum(2), 1)
        return action, pmfs[torch.arange(len(x)), action]


q_network, target_network = QNetwork(), QNetwork()
optimizer, losses = optim.Adam(q_network.parameters(), lr=0.03, eps=0.01 / 16), []
for step in range(50):
    if step % 10 == 0:
        target_network.load_state_dict(q_network.state_dict())
    states = torch.as_tensor(rng.standard_normal((16, 2)), dtype=torch.float32)
    actions = torch.as_tensor(rng.integers(0, 2, (16, 1)))
    rewards = torch.where(states.argmax(1, keepdim=True) == actions, 1.2, -1.2)
    with torch.no_grad():
        _, next_pmfs = target_network.get_action(states.flip(0))
        place = ((rewards + 0.05 * target_network.atoms).clamp(-2, 2) + 2) / 0.4
        low, high = place.floor().clamp(0, ATOMS - 1), place.ceil().clamp(0, ATOMS - 1)
        below, above = (high + (low == high).float() - place) * next_pmfs, (place - low) * next_pmfs
        targets = torch.zeros_like(next_pmfs)
        for i in range(targets.size(0)):
            targets[i].index_add_(0, low[i].long(), below[i])
            targets[i].index_add_(0, high[i].long(), above[i])
    _, pmfs = q_network.get_action(states, actions.flatten())
    loss = (-(targets * pmfs.clamp(min=1e-5, max=1 - 1e-5).log()).sum(-1)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
before, after = losses[0], np.mean(losses[-5:])
