"""The parts that language models share. Their weights start untouched, and take no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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


class Matrix(nn.Module):
    """A pretrained matrix with room for an adapter.

    `transposed` means that the weight is [inputs, outputs], as GPT-2's and every embedding's is.
    """

    lora_A: nn.Parameter | None
    lora_B: nn.Parameter | None
    #: What is added to the rows `row_ids`: those of tokens that are trained whole.
    lora_rows: nn.Parameter | None
    row_ids: Tensor | None

    def __init__(self, inputs: int, outputs: int, dtype: wherry.dtype, transposed: bool) -> None:
        super().__init__()
        self.in_features, self.out_features, self.transposed = inputs, outputs, transposed
        self.shape = (inputs, outputs) if transposed else (outputs, inputs)
        self.weight = blank(*self.shape, dtype=dtype)
        for name in ("bias", "lora_A", "lora_B", "lora_rows"):
            self.register_parameter(name, None)
        self.register_buffer("row_ids", None, persistent=False)
        self.lora_scale = 1.0

    @property
    def adapted(self) -> bool:
        return self.lora_A is not None or self.lora_rows is not None

    def store_as(self, dtype: wherry.dtype) -> None:
        """Replaces the untouched weight by one of another dtype."""
        if dtype != self.weight.dtype:
            self.weight = blank(*self.shape, dtype=dtype)

    def share_weight(self, other: Matrix) -> None:
        self.weight = other.weight

    def pretrained(self, first: int, end: int) -> Tensor:
        """These rows of the weight, without the adapter."""
        return self.weight.detach()[first:end]

    def pretrained_rows(self, ids: Sequence[int]) -> Tensor:
        return wherry.cat([self.pretrained(row, row + 1).float() for row in ids])

    def low_rank_terms(self) -> list[tuple[Tensor, Tensor, float]]:
        """Copies of each (A, B, scale) for which scale * B A is added to [outputs, inputs]."""
        terms = []
        if self.lora_A is not None and self.lora_B is not None:
            a, b = self.lora_A.detach().clone(), self.lora_B.detach().clone()
            terms.append((a, b, self.lora_scale))
        if self.lora_rows is not None:
            rows, places = self.lora_rows.detach().clone(), self._hits(wherry.arange(self.shape[0]))
            terms.append((places.t(), rows.t(), 1.0) if self.transposed else (rows, places, 1.0))
        return terms

    def _hits(self, ids: Tensor) -> Tensor:
        """1 where a token is one of `row_ids`, along a new last axis."""
        return (ids.unsqueeze(-1) == self.row_ids).float()

    def extra_repr(self) -> str:
        rank = "" if self.lora_A is None else f", lora_rank={self.lora_A.shape[0]}"
        return f"{self.in_features}, {self.out_features}{rank}"


class Projection(Matrix):
    """A linear layer."""

    bias: nn.Parameter | None

    def __init__(
        self, inputs: int, outputs: int, dtype: wherry.dtype, bias: bool, transposed: bool = False
    ) -> None:
        super().__init__(inputs, outputs, dtype, transposed)
        self.bias = blank(outputs) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x, self.weight.t() if self.transposed else self.weight, self.bias)
        # Each product is added into y as it is computed, which saves a tensor of y's size.
        if self.lora_A is not None and self.lora_B is not None:
            y = _ops.linear(F.linear(x, self.lora_A) * self.lora_scale, self.lora_B, None, y)
        if self.lora_rows is not None:
            places = self._hits(wherry.arange(self.out_features))
            y = _ops.linear(F.linear(x, self.lora_rows), places, None, y)
        return y


class Table(Matrix):
    """An embedding that gives float32, whatever dtype it is stored in."""

    def __init__(
        self,
        rows: int,
        width: int,
        dtype: wherry.dtype,
        padding_id: int | None = None,
        scale: float = 1.0,
    ) -> None:
        super().__init__(rows, width, dtype, transposed=True)
        self.padding_id, self.scale = padding_id, scale

    def forward(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.weight, self.padding_id).float()
        if self.lora_A is not None and self.lora_B is not None:
            columns = self.lora_A.index_select(1, ids.flatten()).t()
            x = x + F.linear(columns * self.lora_scale, self.lora_B).view(x.shape)
        if self.lora_rows is not None:
            x = x + self._hits(ids) @ self.lora_rows
        return scaled(x, self.scale)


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


class Convolution(nn.Module):
    """The weights of a short convolution of each channel by itself; `Context.convolve` runs it."""

    bias: nn.Parameter | None

    def __init__(self, channels: int, taps: int, bias: bool) -> None:
        super().__init__()
        self.weight = blank(channels, 1, taps)
        self.register_parameter("bias", blank(channels) if bias else None)


def gated(activation: str, gate: Tensor, up: Tensor) -> Tensor:
    function = ACTIVATIONS[activation]
    return F.swiglu(gate, up) if function is F.silu else function(gate) * up


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def drop(x: Tensor, rate: float | None, training: bool) -> Tensor:
    return F.dropout(x, rate) if rate and training else x
