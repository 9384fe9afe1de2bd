"""Multi-head attention as a layer."""

from __future__ import annotations

import math
from typing import Any

import wherry
from wherry import _C
from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn import init
from wherry.nn.modules._layer import DType, Layer
from wherry.nn.modules.linear import Linear


def _additive(name: str, mask: Tensor, dtype: _C.dtype) -> Tensor:
    """In this layer's masks, unlike scaled_dot_product_attention's, True hides a key."""
    if mask.dtype.is_floating_point:
        return mask.to(dtype)
    if mask.dtype != _C.bool:
        raise AssertionError(f"only bool and floating types of {name} are supported")
    return wherry.zeros(mask.shape, dtype=dtype).masked_fill_(mask, -math.inf)


class MultiheadAttention(Layer):
    """With `need_weights=False` it attends in tiles, and the weights never exist whole."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim {embed_dim} and num_heads {num_heads} must be positive")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim {embed_dim} must be divisible by {num_heads} heads")
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn
        joint = self.kdim == self.vdim == embed_dim
        self._new_parameter("in_proj_weight", (3 * embed_dim, embed_dim), device, dtype, joint)
        for letter, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            name = f"{letter}_proj_weight"
            self._new_parameter(name, (embed_dim, width), device, dtype, not joint)
        self._new_parameter("in_proj_bias", (3 * embed_dim,), device, dtype, bias)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        for name in ("bias_k", "bias_v"):
            self._new_parameter(name, (1, 1, embed_dim), device, dtype, add_bias_kv)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        fills: dict[int, Any] = {1: init.zeros_, 2: init.xavier_uniform_, 3: init.xavier_normal_}
        for parameter in self.parameters(recurse=False):
            fills[parameter.ndim](parameter)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and query is key is value:
            return list(F.linear(query, joint, bias).chunk(3, -1))
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = apart if joint is None else joint.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return list(map(F.linear, (query, key, value), weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        """[batch, heads, length, width], from the layout of the layer's inputs."""
        heads = x.unflatten(-1, (self.num_heads, self.head_dim))
        if x.ndim == 2:
            return heads.transpose(0, 1).unsqueeze(0)
        return heads.transpose(1, 2) if self.batch_first else heads.permute(1, 2, 0, 3)

    def _mask(
        self, q: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None
    ) -> Tensor | None:
        batch, heads, queries, _ = q.shape
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * heads, queries, keys)]
            if attn_mask.shape not in shapes:
                raise RuntimeError(f"attn_mask is {tuple(attn_mask.shape)}, not one of {shapes}")
            mask = _additive("attn_mask", attn_mask, q.dtype)
            mask = mask.unflatten(0, (batch, heads)) if mask.ndim == 3 else mask
        if padding is not None:
            if padding.shape != (batch, keys) and (batch, *padding.shape) != (1, keys):
                raise AssertionError(
                    f"key_padding_mask is {list(padding.shape)}, not {[batch, keys]}"
                )
            padding = _additive("key_padding_mask", padding, q.dtype).reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """Keys or values, followed by the learned one and the zero one if the layer has them."""
        shape = (x.shape[0], self.num_heads, 1, self.head_dim)
        extra = [] if learned is None else [learned.view(1, *shape[1:]).expand(shape)]
        if self.add_zero_attn:
            extra.append(x.new_zeros(shape))
        return wherry.cat([x, *extra], 2) if extra else x

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """`is_causal` promises that `attn_mask` is the causal mask, which is then not read."""
        shapes = [list(x.shape) for x in (query, key, value)]
        if query.ndim not in (2, 3) or key.ndim != query.ndim or shapes[1][:-1] != shapes[2][:-1]:
            raise AssertionError(f"query, key and value do not fit together: {shapes}")
        if is_causal and attn_mask is None:
            raise RuntimeError("Need attn_mask if specifying the is_causal hint")
        q, k, v = map(self._split_heads, self._project(query, key, value))
        if len(q) != len(k):
            raise RuntimeError(f"query, key and value differ in batch size: {shapes}")
        keys = k.shape[2]
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        is_causal = is_causal and not need_weights and k.shape[2] == keys
        mask = self._mask(q, keys, None if is_causal else attn_mask, key_padding_mask)
        if mask is not None and k.shape[2] > keys:
            mask = F.pad(mask, (0, k.shape[2] - keys))
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            scores = (q * self.head_dim**-0.5) @ k.transpose(2, 3)
            weights = F.dropout(F.softmax(scores if mask is None else scores + mask, -1), dropout)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights.squeeze(0) if query.ndim == 2 else weights
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        mixed = mixed.transpose(1, 2) if self.batch_first else mixed.permute(2, 0, 1, 3)
        return self.out_proj(mixed.reshape(query.shape)), weights
