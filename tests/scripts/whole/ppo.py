"""Proximal policy optimization, in environments that reward naming the largest observation."""

import numpy as np
import torch
import torch.nn as nn
from torch.distributions.categorical import Categorical
from torch.utils.tensorboard import SummaryWriter

STEPS, ENVS = 8, 16
rng = np.random.default_rng(0)
torch.backends.cudnn.deterministic = True
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
writer = SummaryWriter("runs/ppo")
writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|steps|8|")


def layer_init(layer, std=np.sqrt(2)):  # noqa: B008
    torch.nn.init.orthogonal_(layer.weight, std)
    torch.nn.init.constant_(layer.bias, 0.0)
    return layer


actor = nn.Sequential(layer_init(nn.Linear(3, 16)), nn.Tanh(), layer_init(nn.Linear(16, 3), 0.01))
critic = layer_init(nn.Linear(3, 1), 1.0)
parameters = [*actor.parameters(), *critic.parameters()]
optimizer = torch.optim.Adam(parameters, lr=0.02, eps=1e-5)
observations = torch.zeros((STEPS, ENVS, 3)).to(device)
actions, logprobs, rewards, values = (torch.zeros((STEPS, ENVS)).to(device) for _ in range(4))
regrets = []
for iteration in range(10):
    for step in range(STEPS):
        seen = rng.standard_normal((ENVS, 3))
        observations[step] = torch.Tensor(seen).to(device)
        with torch.no_grad():
            policy = Categorical(logits=actor(observations[step]))
            actions[step] = action = policy.sample()
            logprobs[step] = policy.log_prob(action)
            values[step] = critic(observations[step]).flatten()
        rewards[step] = torch.tensor(action.cpu().numpy() == seen.argmax(1)).to(device).view(-1)
    advantages, states = (rewards - values).reshape(-1), observations.reshape((-1, 3))
    for chosen in np.split(rng.permutation(STEPS * ENVS), 4):
        policy = Categorical(logits=actor(states[chosen]))
        ratio = (
            policy.log_prob(actions.reshape(-1).long()[chosen]) - logprobs.view(-1)[chosen]
        ).exp()
        gain = (advantages[chosen] - advantages[chosen].mean()) / (advantages[chosen].std() + 1e-8)
        loss = torch.max(-gain * ratio, -gain * torch.clamp(ratio, 0.8, 1.2)).mean()
        loss += 0.5 * ((critic(states[chosen]).view(-1) - rewards.view(-1)[chosen]) ** 2).mean()
        optimizer.zero_grad()
        (loss - 0.01 * policy.entropy().mean()).backward()
        nn.utils.clip_grad_norm_(parameters, 0.5)
        optimizer.step()
    writer.add_scalar("losses/policy_loss", loss.item(), iteration)
    regrets.append(1 - rewards.mean().item())
writer.close()
before, after = regrets[0], regrets[-1]
