"""A picture that L-BFGS moves toward the Gram matrix of another."""

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim

torch.set_default_device(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
features = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.ReLU()).eval().requires_grad_(False)


def gram_matrix(x):
    a, b, c, d = x.size()
    rows = x.view(a * b, c * d)
    return torch.mm(rows, rows.t()).div(a * b * c * d)


style = F.interpolate(torch.rand(1, 3, 2, 2), size=8, mode="bilinear") * 0.3
picture = torch.rand(1, 3, 8, 8).requires_grad_(True)
target = gram_matrix(features(style)).detach()
optimizer, losses = optim.LBFGS([picture], line_search_fn="strong_wolfe"), []


def closure():
    optimizer.zero_grad()
    loss = 1e6 * F.mse_loss(gram_matrix(features(picture.clamp(0, 1))), target)
    loss.backward()
    losses.append(loss.item())
    return loss


while len(losses) < 30:
    optimizer.step(closure)
before, after = losses[0], min(losses)
