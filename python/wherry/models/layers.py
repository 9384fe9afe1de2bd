"""The parts that language models share. Their weights start untouched, and take no memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import wherry
import wherry.nn.functional as F
from wherry import Tensor, _ops, nn
from wherry.models.cache import KVCache

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_fast": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}


def blank(*shape: int, dtype: wherry.dtype = wherry.float32) -> nn.Parameter:
    return nn.Parameter(wherry.empty(shape, dtype=dtype))


class Projection(nn.Module):
    """A linear layer with room for a LoRA adapter.

    `transposed` stores the weight as [inputs, outputs], as GPT-2's checkpoints do.
    """

    lora_A: nn.Parameter | None
    lora_B: nn.Parameter | None
    bias: nn.Parameter | None

    def __init__(
        self, inputs: int, outputs: int, dtype: wherry.dtype, bias: bool, transposed: bool = False
    ) -> None:
        super().__init__()
        self.in_features, self.out_features, self.transposed = inputs, outputs, transposed
        self.weight = blank(*((inputs, outputs) if transposed else (outputs, inputs)), dtype=dtype)
        self.register_parameter("bias", blank(outputs) if bias else None)
        self.register_parameter("lora_A", None)
        self.register_parameter("lora_B", None)
        self.lora_scale = 1.0

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x, self.weight.t() if self.transposed else self.weight, self.bias)
        if self.lora_A is None or self.lora_B is None:
            return y
        # The product is added into y as it is computed, which saves a tensor of y's size.
        return _ops.linear(F.linear(x, self.lora_A) * self.lora_scale, self.lora_B, None, y)

    def extra_repr(self) -> str:
        rank = "" if self.lora_A is None else f", lora_rank={self.lora_A.shape[0]}"
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}{rank}"


class Table(nn.Module):
    """An embedding that gives float32, whatever dtype it is stored in."""

    def __init__(
        self, rows: int, width: int, dtype: wherry.dtype, padding_id: int | None = None
    ) -> None:
        super().__init__()
        self.weight = blank(rows, width, dtype=dtype)
        self.padding_id = padding_id

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight, self.padding_id).float()


class Norm(nn.Module):
    """Layer norm if `centered`, and RMS norm otherwise."""

    bias: nn.Parameter | None

    def __init__(self, width: int, eps: float, centered: bool = False) -> None:
        super().__init__()
        self.eps = eps
        self.weight = blank(width)
        self.register_parameter("bias", blank(width) if centered else None)

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return F.rms_norm(x, (x.shape[-1],), self.weight, self.eps)
        return F.layer_norm(x, (x.shape[-1],), self.weight, self.bias, self.eps)


def drop(x: Tensor, rate: float | None, training: bool) -> Tensor:
    return F.dropout(x, rate) if rate and training else x


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    dropout: float,
    cache: KVCache | None,
    layer: int,
    scale: float | None = None,
) -> Tensor:
    """Causal attention, from [batch, heads, length, head_dim] to [batch, length, width]."""
    batch, heads, length, head_dim = q.shape
    if cache is not None:
        k, v = cache.extend(layer, k, v)
    past = k.shape[2] - length
    # is_causal aligns the first query with the first key, which is wrong after a cached prefix.
    mask = None
    if past and length > 1:
        mask = wherry.arange(past + length) <= wherry.arange(past, past + length).unsqueeze(1)
    mixed = F.scaled_dot_product_attention(
        q,
        k,
        v,
        attn_mask=mask,
        dropout_p=dropout,
        is_causal=not past,
        scale=scale,
        enable_gqa=k.shape[1] != heads,
    )
    return mixed.transpose(1, 2).reshape(batch, length, heads * head_dim)
