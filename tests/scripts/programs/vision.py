"""Image models."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import nn, optim


def variational_autoencoder(job):
    model = job.start(nn.ModuleList([nn.Linear(16, 6), nn.Linear(3, 16)]))
    x = job.randn(4, 1, 4, 4).sigmoid()

    def loss():
        mu, logvar = model[0](x.view(-1, 16)).chunk(2, dim=1)
        decoded = torch.sigmoid(model[1](job.randn(4, 3).mul(logvar.mul(0.5).exp_()).add_(mu)))
        error = F.binary_cross_entropy(decoded, x.view(-1, 16), reduction="sum")
        return error - 0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())

    job.train(model, loss, optim.Adam(model.parameters(), lr=1e-2))


def adversarial_pair(job):
    up = nn.ConvTranspose2d(3, 4, 4, 1, 0, bias=False), nn.BatchNorm2d(4), nn.ReLU(True)
    maker = job.start(nn.Sequential(*up, nn.ConvTranspose2d(4, 1, 4, 2, 1), nn.Tanh()))
    down = nn.Conv2d(1, 4, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)
    critic = job.start(nn.Sequential(*down, nn.Conv2d(4, 1, 4), nn.Sigmoid()))
    for_critic, for_maker = (
        optim.Adam(m.parameters(), 2e-3, (0.5, 0.999)) for m in (critic, maker)
    )

    @job.step
    def step(real, noise):
        critic.zero_grad()
        label = torch.full((4,), 1.0, dtype=torch.float)
        nn.BCELoss()(critic(real).view(-1), label).backward()
        fake = maker(noise)
        nn.BCELoss()(critic(fake.detach()).view(-1), label.fill_(0)).backward()
        for_critic.step()
        maker.zero_grad()
        loss = nn.BCELoss()(critic(fake).view(-1), label.fill_(1))
        loss.backward()
        for_maker.step()
        return loss

    job.show(*(step(job.randn(4, 1, 8, 8), job.randn(4, 3, 1, 1)) for _ in range(3)))


def unet_with_dice(job):
    down = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(2, 4, 3, padding="same"), nn.GroupNorm(2, 4))
    up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    model = job.start(nn.ModuleList([down, up, nn.Conv2d(6, 3, 3, 1, 1, padding_mode="reflect")]))
    x, masks = job.randn(2, 2, 7, 7).to(memory_format=torch.channels_last), job.randint(3, 2, 7, 7)
    model = model.to(memory_format=torch.channels_last)

    def loss():
        logits = model[2](torch.cat([x, F.pad(up(down(x)), [0, 1, 0, 1])], dim=1))
        guess, truth = logits.softmax(1), F.one_hot(masks, 3).permute(0, 3, 1, 2).float()
        both, either = 2 * (guess * truth).sum(dim=(-1, -2)), (guess + truth).sum(dim=(-1, -2))
        dice = (both / torch.where(either == 0, both, either)).mean()
        return F.cross_entropy(logits, masks, weight=torch.tensor([1.0, 2, 3])) + 1 - dice

    job.train(model, loss)


def encoder_that_unpools(job):
    model, pool = job.start(nn.Conv2d(1, 2, 1)), nn.MaxPool2d(2, return_indices=True)

    def loss():
        x = model(job.randn(2, 1, 5, 4))
        restored = nn.MaxUnpool2d(2)(*pool(x), output_size=x.size())
        rows = F.max_unpool1d(*F.max_pool1d(x[0], 2, return_indices=True), 2)
        return torch.cosine_similarity(restored + 1, rows + 1, dim=-1).mean()

    job.train(model, loss)


def inverted_residual(job):
    body = nn.Sequential(
        OrderedDict(wide=nn.Conv2d(4, 8, 1, bias=False), act=nn.ReLU6(inplace=True))
    )
    body.add_module("depth", nn.Conv2d(8, 8, 3, 1, 1, groups=8, bias=False))
    body.extend([nn.BatchNorm2d(8, momentum=0.01), nn.Hardswish(True), nn.Conv2d(8, 4, 1)])
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1), nn.Hardsigmoid())
    model, x, y = job.start(nn.ModuleList([body, gate])), job.randn(4, 4, 5, 5), job.randint(4, 4)

    def loss():
        out = body(x)
        out = out * gate(out).expand_as(out)
        out += x
        logits = torch.flatten(F.avg_pool2d(F.relu(out, inplace=True), out.size()[2:]), 1)
        soft = torch.full((4, 4), 0.025).scatter_(1, y.view(-1, 1), 0.925)
        return F.cross_entropy(logits, 0.7 * soft + 0.3 * soft.flip(0))

    job.train(
        model, loss, optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    )
    _, best = body.eval()(x).mean([2, 3]).data.topk(2, 1, True, True)
    job.show(best.t().eq(y.view(1, -1).expand_as(best.t()))[:2].reshape(-1).float().sum(0).mul_(25))


def vision_transformer(job):
    class ViT(nn.Module):
        def __init__(self):
            super().__init__()
            self.patches = nn.Conv2d(3, 8, kernel_size=(2, 2), stride=2)
            self.token = nn.Parameter(torch.zeros(1, 1, 8))
            self.places = nn.Parameter(torch.empty(1, 5, 8).normal_(std=0.02))
            layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
            self.blocks = nn.TransformerEncoder(layer, num_layers=2, norm=nn.LayerNorm(8))
            self.rates = [x.item() for x in torch.linspace(0, 0.1, 2)]
            nn.init.trunc_normal_(self.token, std=0.02)

        def forward(self, x):
            x = self.patches(x).flatten(2).transpose(1, 2)
            x = torch.cat((self.token.expand(x.shape[0], -1, -1), x), dim=1) + self.places
            keep = x.new_empty((x.shape[0],) + (1,) * (x.ndim - 1)).bernoulli_(1.0).div_(0.9)
            return self.blocks(x * keep)[:, 0]

    model = job.start(ViT())
    job.train(model, lambda: F.cross_entropy(model(job.randn(2, 3, 4, 4)), job.randint(8, 2)))


def diffusion_with_average(job):
    from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn

    model = job.start(nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), nn.BatchNorm1d(2), nn.SiLU()))
    means = AveragedModel(model), AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.9))
    kept = F.pad(torch.cumprod(1.0 - torch.linspace(1e-4, 0.2, 10), axis=0)[:-1], (1, 0), value=1.0)

    def loss():
        noise, share = job.randn(3, 2, 5), kept.gather(-1, job.randint(10, 3)).reshape(3, 1, 1)
        noisy = share.sqrt() * job.randn(3, 2, 5) + torch.sqrt(1 - share) * noise
        return F.smooth_l1_loss(model(noisy), noise)

    job.train(model, loss, after=lambda: [mean.update_parameters(model) for mean in means])
    update_bn([(job.randn(3, 2, 5), 0) for _ in range(2)], means[0])
    job.show(*means[0].state_dict().values(), means[1].eval()(job.randn(1, 2, 5)))


def reparametrized_weights(job):
    from torch.nn.utils import remove_weight_norm, spectral_norm, weight_norm

    model = nn.Sequential(weight_norm(nn.Conv1d(2, 3, 2)), spectral_norm(nn.Conv1d(3, 2, 2)))
    for buffer in job.start(model).buffers():
        buffer.copy_(job.randn(*buffer.shape))
    job.train(model, lambda: model(job.randn(2, 2, 5)).square().mean())
    remove_weight_norm(model[0])
    job.show(model.eval()(job.randn(2, 2, 5)), *model.state_dict().values())


def saliency_and_attack(job):
    model = job.start(nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3)))
    seen = {}
    model[0].register_forward_hook(lambda m, i, o: seen.update(features=o.detach()))
    model[1].register_full_backward_hook(lambda m, i, o: seen.update(slopes=o[0]))

    @job.step
    def attack(x):
        x.requires_grad = True
        model(x)[0, 1].backward()
        return torch.clamp(x + 0.1 * x.grad.data.sign(), 0, 1)

    job.show(attack(job.randn(1, 1, 4, 4)), seen["features"], seen["slopes"])


def quantized_codes(job):
    model = job.start(nn.ModuleList([nn.Linear(4, 3), nn.Embedding(5, 3)]))

    def loss():
        z = model[0](job.randn(6, 4))
        codes = model[1](torch.cdist(z, model[1].weight).argmin(dim=-1))
        passed = z + (codes - z).detach()
        return F.mse_loss(codes, z.detach()) + passed.abs().mean() + passed.var(0).sum()

    job.train(model, loss)


def spatial_transformer(job):
    model = job.start(nn.Linear(4, 12))

    def loss():
        theta, total = model(job.randn(2, 4)).view(-1, 3, 4), 0
        for padding, corners in ("zeros", False), ("border", True), ("reflection", False):
            for matrix, size in (theta[:, :2, :3], (2, 2, 3, 4)), (theta, (2, 1, 2, 3, 2)):
                grid = F.affine_grid(matrix, size, align_corners=corners)
                image = job.randn(*size) * model.bias[0]
                for mode in "bilinear", "nearest":
                    total += F.grid_sample(image, grid, mode, padding, corners).sin().mean()
        return total

    job.train(model, loss)
