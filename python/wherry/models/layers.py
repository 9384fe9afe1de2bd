"""The parts that language models share. Their weights start untouched, and take no memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import wherry
import wherry.nn.functional as F
from wherry import Tensor, _ops, nn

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
        self,
        rows: int,
        width: int,
        dtype: wherry.dtype,
        padding_id: int | None = None,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = blank(rows, width, dtype=dtype)
        self.padding_id, self.scale = padding_id, scale

    def forward(self, ids: Tensor) -> Tensor:
        return scaled(F.embedding(ids, self.weight, self.padding_id).float(), self.scale)


class Norm(nn.Module):
    """Layer norm if `centered`, and RMS norm otherwise. The gain is the weight plus `offset`."""

    bias: nn.Parameter | None

    def __init__(
        self,
        width: int,
        eps: float,
        centered: bool = False,
        *,
        bias: bool = True,
        offset: float = 0.0,
    ) -> None:
        super().__init__()
        self.eps, self.centered, self.offset = eps, centered, offset
        self.weight = blank(width)
        self.register_parameter("bias", blank(width) if centered and bias else None)

    def forward(self, x: Tensor) -> Tensor:
        gain = self.weight + self.offset if self.offset else self.weight
        if self.centered:
            return F.layer_norm(x, (x.shape[-1],), gain, self.bias, self.eps)
        return F.rms_norm(x, (x.shape[-1],), gain, self.eps)


def gated(activation: str, gate: Tensor, up: Tensor) -> Tensor:
    function = ACTIVATIONS[activation]
    return F.swiglu(gate, up) if function is F.silu else function(gate) * up


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def drop(x: Tensor, rate: float | None, training: bool) -> Tensor:
    return F.dropout(x, rate) if rate and training else x
