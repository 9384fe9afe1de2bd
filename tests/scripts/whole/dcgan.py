"""A convolutional GAN that learns the brightness of its pictures."""

import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.nn.parallel
import torch.optim as optim

cudnn.benchmark = True
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def weights_init(module):
    if "Conv" in module.__class__.__name__:
        nn.init.normal_(module.weight.data, 0.0, 0.1)


generator = nn.Sequential(
    nn.ConvTranspose2d(4, 8, 2, bias=False),
    nn.BatchNorm2d(8),
    nn.ReLU(True),
    nn.ConvTranspose2d(8, 1, 4, 2, 1),
    nn.Tanh(),
).apply(weights_init)
critic = nn.Sequential(
    nn.Conv2d(1, 8, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(8, 1, 2), nn.Sigmoid()
).apply(weights_init)
if device.type == "cuda":
    generator = nn.DataParallel(generator)
criterion, fixed_noise = nn.BCELoss(), torch.randn(64, 4, 1, 1, device=device)
critic_optimizer = optim.Adam(critic.parameters(), lr=0.01, betas=(0.5, 0.999))
generator_optimizer = optim.Adam(generator.parameters(), lr=0.005, betas=(0.5, 0.999))
label, gaps = torch.FloatTensor(1), []
for _ in range(80):
    real = 0.5 + 0.1 * torch.randn(16, 1, 4, 4)
    critic.zero_grad()
    label.resize_(real.size(0)).fill_(1.0)
    criterion(critic(real).view(-1), label).backward()
    fake = generator(torch.randn(16, 4, 1, 1, device=device))
    criterion(critic(fake.detach()).view(-1), label.fill_(0.0)).backward()
    critic_optimizer.step()
    generator.zero_grad()
    criterion(critic(fake).view(-1), label.fill_(1.0)).backward()
    generator_optimizer.step()
    with torch.no_grad():
        gaps.append(abs(generator(fixed_noise).mean().item() - 0.5))
before, after = gaps[0], min(gaps)
