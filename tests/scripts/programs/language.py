"""Language and sequence models."""

import math

import torch
import torch.nn as nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def gpt_with_generation(job):
    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"wte": nn.Embedding(11, 8), "wpe": nn.Embedding(6, 8)})
            self.qkv, self.norm = nn.Linear(8, 24, bias=False), nn.LayerNorm(8, bias=False)
            self.head = nn.Linear(8, 11, bias=False)
            self.parts.wte.weight = self.head.weight
            self.register_buffer("bias", torch.tril(torch.ones(6, 6)).view(1, 1, 6, 6))

        def forward(self, idx):
            b, t = idx.size()
            x = self.parts.wte(idx) + self.parts.wpe(torch.arange(0, t, device=idx.device))
            q, k, v = (z.view(b, t, 2, 4).transpose(1, 2) for z in self.qkv(x).split(8, dim=2))
            att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
            att = F.softmax(att.masked_fill(self.bias[:, :, :t, :t] == 0, float("-inf")), dim=-1)
            return self.head(self.norm(x + (att @ v).transpose(1, 2).contiguous().view(b, t, 8)))

    model, data = job.start(GPT()).to("cpu"), job.randint(11, 40)
    starts = job.randint(30, 3)
    x, y = (torch.stack([data[i + n : i + n + 6] for i in starts]) for n in (0, 1))
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-2, betas=(0.9, 0.95))
    job.train(
        model,
        lambda: F.cross_entropy(model(x).view(-1, 11), y.view(-1), ignore_index=-1),
        optimizer,
    )

    @job.step
    @torch.no_grad()
    def generate(idx):
        for _ in range(3):
            logits = model(idx[:, -6:])[:, [-1], :].squeeze(1) / 0.8
            v, _ = torch.topk(logits, min(1, logits.size(-1)))
            logits[logits < v[:, [-1]]] = -float("Inf")
            idx = torch.cat((idx, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), 1)
        return idx

    job.show(generate(x[:, :4]))


def nucleus_and_cache(job):
    logits, cache = job.randn(2, 9), torch.zeros(2, 2, 8, 4)

    @job.step
    @torch.inference_mode()
    def step(position):
        ordered, indices = torch.sort(logits, descending=True)
        remove = torch.cumsum(F.softmax(ordered, dim=-1), dim=-1) > 0.7
        remove[..., 1:] = remove[..., :-1].clone()
        remove[..., 0] = 0
        cache[:, :, position : position + 1] = job.randn(2, 2, 1, 4)
        keys = cache[:, :, : position + 1].repeat_interleave(2, dim=1)
        mixed = F.scaled_dot_product_attention(job.randn(2, 4, 1, 4), keys, keys)
        return logits.masked_fill(remove.scatter(1, indices, remove), -1e9), mixed

    job.show(*step(0), *step(1))


def packed_lstm(job):
    model = nn.ModuleDict({"embed": nn.Embedding(9, 4, padding_idx=0), "out": nn.Linear(10, 2)})
    model["rnn"] = nn.LSTM(4, 5, num_layers=2, bidirectional=True, batch_first=True)
    words = pad_sequence([job.randint(8, n) + 1 for n in (3, 5, 2)], batch_first=True)
    job.start(model)

    def loss():
        lengths = (words != 0).sum(1).cpu()
        packed = pack_padded_sequence(model.embed(words), lengths, True, enforce_sorted=False)
        model.rnn.flatten_parameters()
        output, (h, _) = model.rnn(packed)
        job.show(*nn.utils.rnn.unpack_sequence(output))
        output, sizes = pad_packed_sequence(output, batch_first=True)
        last = output[torch.arange(3), sizes - 1] + torch.cat((h[-2, :, :], h[-1, :, :]), dim=1)
        return nn.NLLLoss()(F.log_softmax(model.out(last), dim=1), torch.LongTensor([0, 1, 1]))

    job.train(model, loss)


def truncated_backpropagation(job):
    model = job.start(nn.ModuleList([nn.Embedding(7, 4), nn.GRU(4, 4, 2), nn.Linear(4, 7)]))
    data = job.randint(7, 41).narrow(0, 0, 40).view(4, -1).t().contiguous()

    @job.step
    def step(i, hidden):
        model.zero_grad()
        output, hidden = model[1](model[0](data[i : i + 3]), hidden.detach())
        loss = nn.CrossEntropyLoss()(model[2](output).view(-1, 7), data[i + 1 : i + 4].view(-1))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-2)
        return loss, hidden

    hidden = next(model.parameters()).new_zeros(2, 4, 4)
    for i in range(0, 9, 3):
        loss, hidden = step(i, hidden)
        job.show(math.exp(loss), hidden)


def translation(job):
    model = nn.ModuleList([nn.Embedding(9, 8), nn.Transformer(8, 2, 1, 1, 16, dropout=0.0)])
    job.start(model.append(nn.Linear(8, 9)))
    pe, position = torch.zeros(5, 1, 8), torch.arange(5).unsqueeze(1)
    rate = torch.exp(torch.arange(0, 8, 2) * (-math.log(10000.0) / 8))
    pe[:, 0, 0::2], pe[:, 0, 1::2] = torch.sin(position * rate), torch.cos(position * rate)
    source, target = job.randint(8, 5, 2) + 1, job.randint(8, 5, 2) + 1
    source[3:, 0] = target[4:, 1] = 0

    def loss():
        output = model[1](
            model[0](source.long()) + pe,
            model[0](target[:-1]) + pe[:4],
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(4, device="cpu"),
            src_key_padding_mask=(source == 0).transpose(0, 1),
            memory_key_padding_mask=(source == 0).T,
        )
        criterion = nn.CrossEntropyLoss(ignore_index=0, label_smoothing=0.1)
        return criterion(model[2](output).permute(1, 2, 0), target[1:].T)

    job.train(model, loss)


def decoder_that_feeds_itself(job):
    embed, cell, out = model = nn.ModuleList(
        [nn.Embedding(6, 4), nn.GRUCell(8, 4), nn.Linear(4, 6)]
    )
    memory, target = job.randn(2, 5, 4), job.randint(6, 2, 3)
    job.start(model)

    def loss():
        word, hidden = torch.empty(2, dtype=torch.long).fill_(0), memory.mean(1)
        outputs = torch.zeros(3, 2, 6)
        for t in range(3):
            weights = torch.bmm(memory, hidden.unsqueeze(2)).softmax(1)
            hidden = cell(torch.cat([embed(word), (weights * memory).sum(1)], -1), hidden)
            outputs[t] = out(hidden)
            word = outputs[t].topk(1)[1].squeeze(-1).detach()
        return F.cross_entropy(outputs.transpose(0, 1).flatten(0, 1), target.flatten())

    job.train(model, loss)


def mixture_of_experts(job):
    model = job.start(nn.ModuleList(nn.Linear(4, 4) for _ in range(5)))
    x = job.randn(3, 4)

    def loss():
        routing = F.softmax(model[-1](x), dim=1, dtype=torch.float)
        weights, chosen = torch.topk(routing, 2, dim=-1)
        weights /= weights.sum(dim=-1, keepdim=True)
        result, mask = torch.zeros_like(x), F.one_hot(chosen, num_classes=4).permute(2, 1, 0)
        for number, expert in enumerate(model[:-1]):
            slot, row = torch.where(mask[number])
            part = expert(x[None, row].reshape(-1, 4)) * weights[row, slot, None]
            result.index_add_(0, row, part.to(x.dtype))
            if (used := (chosen == number).any(dim=-1)).any():
                result[used] += expert(x[used]).tanh()
        return result.pow(2).mean() + (routing.mean(0) * mask.float().mean((1, 2))).sum()

    job.train(model, loss)


def bag_of_words(job):
    model = job.start(nn.ModuleList([nn.EmbeddingBag(9, 4, sparse=False), nn.Linear(4, 3)]))
    text, offsets = job.randint(9, 8), torch.tensor([0, 3, 0, 1]).cumsum(dim=0)
    job.train(model, lambda: F.cross_entropy(model[1](model[0](text, offsets)), job.randint(3, 4)))
    weight = model[0].weight
    job.show(F.embedding_bag(text, weight, offsets, mode="max"))
    job.show(F.embedding_bag(text.view(2, 4), weight, mode="mean", padding_idx=int(text[0])))
    scales = job.randn(8)
    ends = {"per_sample_weights": scales, "include_last_offset": True}
    job.show(F.embedding_bag(text, weight, torch.tensor([0, 3, 8]), mode="sum", **ends))


def speech_recognition(job):
    model = job.start(nn.Linear(3, 4))
    targets = torch.tensor([[1, 1, 2], [3, 2, 0], [0, 0, 0], [2, 2, 2]])
    frames, lengths = torch.tensor([6, 4, 3, 4]), torch.tensor([3, 2, 0, 3])

    def loss():
        log_probs = model(job.randn(6, 4, 3)).log_softmax(2)
        joined = torch.IntTensor([0, 0, 1, 2, 1])
        each = F.ctc_loss(log_probs, joined, (6, 5, 2, 6), (2, 1, 1, 1), 3, reduction="none")
        return nn.CTCLoss(zero_infinity=True)(log_probs, targets, frames, lengths) + each.mean()

    job.train(model, loss)
    job.show(F.ctc_loss(job.randn(4, 4).log_softmax(1), targets[3], frames[3], lengths[3]))
