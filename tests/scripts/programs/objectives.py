"""Graphs, contrastive learning and reinforcement learning."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def graph_attention(job):
    model, x = job.start(nn.ModuleList([nn.Linear(3, 4), nn.Linear(8, 1, False)])), job.randn(5, 3)
    row, col = torch.cat([job.randint(5, 2, 8), torch.arange(5).repeat(2, 1)], dim=1)
    labels, known = job.randint(4, 5), torch.BoolTensor([True, False, True, True, False])

    def loss():
        h = model[0](x)
        score = F.leaky_relu(model[1](torch.cat([h[row], h[col]], -1)), 0.2).squeeze(-1).exp()
        scale = torch.bincount(col, minlength=5).float().pow(-0.5)
        scale[torch.isinf(scale)] = 0
        weight = score / score.new_zeros(5).scatter_add_(0, col, score)[col] * scale[row]
        out = torch.zeros_like(h).index_add(0, col, h.index_select(0, row) * weight.view(-1, 1))
        return F.nll_loss(out.log_softmax(-1)[known], labels[known])

    job.train(model, loss)


def contrastive_with_queue(job):
    model = job.start(nn.Linear(4, 3))
    teacher, queue = copy.deepcopy(model).requires_grad_(False), F.normalize(job.randn(3, 6), dim=0)
    model.scale = nn.Parameter(torch.ones([]) * np.log(1 / 0.5))
    pointer = torch.zeros(1, dtype=torch.long)

    def loss():
        x = job.randn(2, 4)
        q, k = F.normalize(model(x), dim=1), F.normalize(teacher(x + 0.1), p=2, dim=1)
        same = torch.einsum("nc,nc->n", [q, k]).unsqueeze(-1)
        logits = torch.cat([same, torch.einsum("nc,ck->nk", [q, queue.clone().detach()])], dim=1)
        logits *= model.scale.exp()
        with torch.no_grad():
            at = int(pointer)
            queue[:, at : at + 2] = k.T
            pointer[0] = (at + 2) % 6
            for ours, slow in zip(model.parameters(), teacher.parameters()):
                slow.data = slow.data * 0.9 + ours.data * 0.1
        pairs = F.cosine_similarity(q[:, None], torch.cat([q, k])[None], dim=-1)
        others = pairs[~torch.eye(2, 4, dtype=torch.bool)].view(2, -1).logsumexp(dim=1)
        return F.cross_entropy(logits, torch.zeros(2, dtype=torch.long)) + others.mean()

    job.train(model, loss)
    job.show(queue, teacher.weight)


def distillation(job):
    model = job.start(nn.Linear(4, 3))

    def loss():
        logits, soft = model(job.randn(5, 4)), job.randn(5, 3).softmax(-1)
        hard = (soft > 0.4).type(torch.FloatTensor)
        each = F.binary_cross_entropy_with_logits(logits, hard, reduction="none")
        focal = ((1 - torch.exp(-each)) ** 2 * each).mean()
        return focal + nn.KLDivLoss(reduction="batchmean")(F.log_softmax(logits / 2, dim=1), soft)

    job.train(model, loss)


def deep_q_learning(job):
    policy, target = job.start(nn.Linear(4, 2)), nn.Linear(4, 2)
    target.load_state_dict(policy.state_dict())
    alive = torch.tensor(tuple(map(bool, [1, 0, 1])), dtype=torch.bool)

    def loss():
        chosen, following = policy(job.randn(3, 4)).gather(1, job.randint(2, 3, 1)), torch.zeros(3)
        with torch.no_grad():
            following[alive] = target(job.randn(2, 4)).max(1).values
        return nn.SmoothL1Loss()(chosen, (following * 0.99 + torch.Tensor([1, 0, 2])).unsqueeze(1))

    def follow():
        ours, slow = policy.state_dict(), target.state_dict()
        target.load_state_dict({key: ours[key] * 0.1 + slow[key] * 0.9 for key in ours})

    optimizer = torch.optim.AdamW(policy.parameters(), lr=1e-2, amsgrad=True)
    job.train(policy, loss, optimizer, follow)


def proximal_policy(job):
    from torch.distributions import Bernoulli, kl_divergence
    from torch.distributions.categorical import Categorical

    model, returns = job.start(nn.Linear(4, 3)), torch.zeros(5)
    for t in reversed(range(4)):
        returns[t] = np.float64(t) + 0.9 * returns[t + 1]
    gain = (returns - returns.mean()) / (returns.std() + np.finfo(np.float32).eps)

    def loss():
        logits, actions = model(job.randn(5, 4)), job.randint(3, 5)
        new, old = Categorical(logits=logits), Categorical(job.randn(5, 3).abs())
        assert new.sample().shape == (5,) and new.sample((2,)).dtype == torch.int64
        ratio = (new.log_prob(actions) - old.log_prob(actions)).exp()
        clipped = torch.max(-gain * ratio, -gain * torch.clamp(ratio, 0.8, 1.2)).mean()
        stop = Bernoulli(logits=logits[:, 0])
        extra = stop.log_prob((actions > 0).float()) + stop.entropy() + stop.mean
        return clipped + (extra - new.entropy() + kl_divergence(old, new)).mean()

    job.train(model, loss)


def gaussian_policy(job):
    from torch.distributions.normal import Normal

    model, kl = job.start(nn.Linear(4, 4)), torch.distributions.kl.kl_divergence

    def loss():
        mean, log_std = model(job.randn(5, 4)).split([2, 2], -1)
        normal = Normal(mean, log_std.clamp(-5, 2).exp())
        assert normal.rsample().requires_grad and not normal.sample([3]).requires_grad
        joint = torch.distributions.Independent(normal, 1)
        flat = torch.distributions.Uniform(-9, 9).log_prob(mean)
        each = kl(normal, Normal(0, 1)) + normal.cdf(job.randn(5, 2)) + flat
        return (joint.entropy() - joint.log_prob(job.randn(5, 2))).mean() + each.mean()

    job.train(model, loss)


def gradient_penalty(job):
    model = job.start(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)))

    def loss():
        x = job.randn(4, 3).requires_grad_(True)
        y = model(x)
        (slope,) = torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)
        return y.mean() + ((slope.norm(2, dim=1) - 1) ** 2).mean()

    job.train(model, loss)


def uncertainty_and_tags(job):
    model = job.start(nn.Linear(3, 4))

    def loss():
        output, y = model(job.randn(5, 3)), job.randn(5, 4)
        tags = nn.MultiLabelSoftMarginLoss(torch.arange(4.0))(output, (y > 0).float())
        return tags + nn.GaussianNLLLoss(full=True, eps=0.8)(output, y, output[:, 0].exp())

    optimizer = torch.optim.RAdam(
        model.parameters(), 0.1, weight_decay=1, decoupled_weight_decay=True
    )
    for _ in range(3):
        job.train(model, loss, optimizer)
