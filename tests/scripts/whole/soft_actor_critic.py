"""A squashed Gaussian policy, a critic with a soft target, and a learned temperature."""

import copy

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
actor = nn.Linear(2, 2).to(device)
critic = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 1)).to(device)
target_critic = copy.deepcopy(critic)
target_entropy = -torch.prod(torch.Tensor((1,)).to(device)).item()
log_alpha = torch.full((1,), np.log(0.02), requires_grad=True, device=device)
optimizers = [
    optim.Adam(p, lr=0.03) for p in (critic.parameters(), actor.parameters(), [log_alpha])
]


def get_action(state):
    mean, log_std = actor(state).chunk(2, dim=1)
    normal = torch.distributions.Normal(mean, (torch.tanh(log_std) - 1.5).exp())
    raw = normal.rsample()
    action = torch.tanh(raw)
    log_prob = normal.log_prob(raw)
    log_prob -= torch.log(1 - action.pow(2) + 1e-6)
    return action, log_prob.sum(1, keepdim=True)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


regrets = []
for _ in range(80):
    state, tried = torch.randn(32, 2), torch.empty(32, 1).uniform_(-1, 1)
    reward = -(tried + 0.8).square()
    descend(optimizers[0], F.mse_loss(critic(torch.cat([state, tried], 1)), reward))
    action, log_pi = get_action(state)
    value = torch.min(*(q(torch.cat([state, action], 1)) for q in (critic, target_critic)))
    descend(optimizers[1], (log_alpha.exp().item() * log_pi - value).mean())
    descend(optimizers[2], (-log_alpha.exp() * (log_pi.detach() + target_entropy)).mean())
    for param, target in zip(critic.parameters(), target_critic.parameters()):
        target.data.copy_(0.3 * param.data + 0.7 * target.data)
    regrets.append((action + 0.8).square().mean().item())
before, after = regrets[0], regrets[-1]
