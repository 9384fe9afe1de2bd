"""An invertible linear flow, whose log-determinant is checked against its Jacobian."""

import torch
from torch import nn
from torch.autograd.functional import jacobian

torch.autograd.set_detect_anomaly(False)


class Flow(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.linalg.qr(torch.randn(width, width)).Q.contiguous())
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        return x @ self.weight + self.bias, torch.slogdet(self.weight)[1]

    def inverse(self, z):
        return (z - self.bias) @ self.weight.inverse()


covariance = torch.tensor([[9.0, 2.0, 0.0], [2.0, 4.0, 1.0], [0.0, 1.0, 2.0]])
data = torch.randn(256, 3) @ torch.linalg.cholesky(covariance).mT + 3
prior = torch.distributions.MultivariateNormal(torch.zeros(3), torch.eye(3))
flow, losses = Flow(3), []
optimizer = torch.optim.Rprop(flow.parameters(), lr=0.02)
for _ in range(30):
    z, log_det = flow(data)
    loss = -(prior.log_prob(z) + log_det).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
z, log_det = flow(data)
torch.testing.assert_close(flow.inverse(z), data, atol=1e-3, rtol=1e-3)
torch.testing.assert_close(jacobian(lambda x: flow(x)[0], data[0]).det().abs().log(), log_det)
before, after = losses[0], losses[-1]
