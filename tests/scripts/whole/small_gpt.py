"""A compiled GPT with accumulation, a loss scaler, a memory-mapped corpus and a checkpoint."""

import inspect
from contextlib import nullcontext

import numpy as np
import torch
import torch.nn as nn
from torch.distributed import destroy_process_group, init_process_group  # noqa: F401
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel  # noqa: F401

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
dtype = "bfloat16" if torch.cuda.is_available() and torch.cuda.is_bf16_supported() else "float32"
device = "cuda" if torch.cuda.is_available() else "cpu"
context = nullcontext() if device == "cpu" else torch.amp.autocast(device, getattr(torch, dtype))
BLOCK, WIDTH, TOKENS = 8, 16, 11
(np.arange(500) % TOKENS).astype(np.uint16).tofile("train.bin")


def get_batch():
    data = np.memmap("train.bin", dtype=np.uint16, mode="r")
    starts = torch.randint(len(data) - BLOCK - 1, (4,))
    rows = torch.stack([torch.from_numpy(data[i : i + BLOCK + 1].astype(np.int64)) for i in starts])
    return rows[:, :-1].to(device), rows[:, 1:].contiguous().to(device)


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        embeddings = {"wte": nn.Embedding(TOKENS, WIDTH), "wpe": nn.Embedding(BLOCK, WIDTH)}
        self.transformer = nn.ModuleDict({**embeddings, "ln": nn.LayerNorm(WIDTH, bias=False)})
        self.attention, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, TOKENS, False)
        self.transformer.wte.weight = self.head.weight

    def forward(self, idx, targets=None):
        b, t = idx.size()
        x = self.transformer.wte(idx) + self.transformer.wpe(torch.arange(t, device=idx.device))
        parts = self.attention(self.transformer.ln(x)).split(WIDTH, dim=2)
        q, k, v = (part.view(b, t, 2, -1).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, is_causal=True)
        x = x + y.transpose(1, 2).contiguous().view(b, t, WIDTH)
        if targets is None:
            return self.head(x[:, [-1], :]), None
        logits = self.head(x)
        return logits, F.cross_entropy(logits.view(-1, TOKENS), targets.view(-1), ignore_index=-1)


raw_model = GPT().to(device)
fused = "fused" in inspect.signature(torch.optim.AdamW).parameters and device == "cuda"
groups = [
    {"params": [p for p in raw_model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in raw_model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
optimizer = torch.optim.AdamW(groups, lr=0.03, betas=(0.9, 0.95), fused=fused)
scaler = torch.amp.GradScaler(enabled=dtype == "float16")
model, losses = torch.compile(raw_model, backend="eager"), []
for _ in range(30):
    for _ in range(2):
        with context:
            _, loss = model(*get_batch())
        scaler.scale(loss / 2).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
    losses.append(loss.item())
state = {
    "model": raw_model.state_dict(),
    "optimizer": optimizer.state_dict(),
    "best": loss.detach(),
}
torch.save({**state, "config": {"dtype": raw_model.head.weight.dtype}}, "ckpt.pt")
optimizer.load_state_dict(torch.load("ckpt.pt", map_location=device)["optimizer"])
logits = raw_model(torch.zeros((1, 1), dtype=torch.long))[0][:, -1, :].detach()
logits[logits < torch.topk(logits, 3)[0][:, [-1]]] = -float("Inf")
assert torch.multinomial(F.softmax(logits, dim=-1), num_samples=1).shape == (1, 1)
before, after = losses[0], losses[-1]
