"""The parts that language models share. Their weights start untouched, and take no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
    return nn.Parameter(wherry.empty(shape, dtype=dtype), dtype.is_floating_point)


def reordered_rows(matrix: Tensor, places: Tensor | None, first: int, end: int) -> Tensor:
    """`matrix[places][first:end]`, which reads only that part of a matrix on disk."""
    if places is None:
        return matrix[first:end]
    wanted = places[first:end]
    lowest = int(wanted.min())
    return matrix[lowest : int(wanted.max()) + 1].index_select(0, wanted - lowest)


@dataclass(frozen=True)
class Blocks:
    """One of GGUF's block formats, by its number there."""

    type: int
    row_bytes: int


class Matrix(nn.Module):
    """A pretrained matrix with room for an adapter.

    `transposed` means that the weight is [inputs, outputs], as GPT-2's and every embedding's is.
    """

    lora_A: nn.Parameter | None
    lora_B: nn.Parameter | None
    #: What is added to the rows `row_ids`: those of tokens that are trained whole.
    lora_rows: nn.Parameter | None
    row_ids: Tensor | None
    #: For a weight that keeps a file's order: where each output is among its rows, and which
    #: input each of its columns takes.
    output_places: Tensor | None
    input_order: Tensor | None

    def __init__(self, inputs: int, outputs: int, dtype: wherry.dtype, transposed: bool) -> None:
        super().__init__()
        self.in_features, self.out_features, self.transposed = inputs, outputs, transposed
        self.shape = (inputs, outputs) if transposed else (outputs, inputs)
        self.weight = blank(*self.shape, dtype=dtype)
        for name in ("bias", "lora_A", "lora_B", "lora_rows"):
            self.register_parameter(name, None)
        for name in ("row_ids", "output_places", "input_order"):
            self.register_buffer(name, None, persistent=False)
        self.lora_scale = 1.0
        #: If set, the weight is bytes: a row of blocks for each output, or each token of a table.
        self.blocks: Blocks | None = None
        self.orders: tuple[Sequence[int] | None, Sequence[int] | None] = (None, None)

    @property
    def adapted(self) -> bool:
        return self.lora_A is not None or self.lora_rows is not None

    def store_as(self, form: wherry.dtype | Blocks) -> None:
        """Replaces the untouched weight by one of another dtype, or by blocks."""
        if isinstance(form, Blocks):
            rows = self.in_features if isinstance(self, Table) else self.out_features
            self.weight, self.blocks = blank(rows, form.row_bytes, dtype=wherry.uint8), form
        elif form != self.weight.dtype:
            self.weight = blank(*self.shape, dtype=form)

    def keep_order(self, rows: Sequence[int] | None, columns: Sequence[int] | None) -> None:
        """The weight's row i will be output `rows[i]`, and its column i input `columns[i]`."""
        self.orders = (rows, columns)
        self.output_places = None if rows is None else wherry.tensor(rows).argsort()
        self.input_order = None if columns is None else wherry.tensor(columns)

    def share_weight(self, other: Matrix) -> None:
        self.weight, self.blocks = other.weight, other.blocks

    def pretrained(self, first: int, end: int) -> Tensor:
        """These rows of the weight as `transformers` has it, without the adapter."""
        weight = self.weight.detach()
        if self.blocks is not None and self.transposed and not isinstance(self, Table):
            return _ops.dequantize(weight, self.blocks.type).t()[first:end]
        rows = reordered_rows(weight, self.output_places, first, end)
        rows = rows if self.blocks is None else _ops.dequantize(rows, self.blocks.type)
        return rows if self.input_order is None else rows[:, self.input_order.argsort()]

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
        y = self._product(x)
        # Each product is added into y as it is computed, which saves a tensor of y's size.
        if self.lora_A is not None and self.lora_B is not None:
            y = _ops.linear(F.linear(x, self.lora_A) * self.lora_scale, self.lora_B, None, y)
        if self.lora_rows is not None:
            places = self._hits(wherry.arange(self.out_features))
            y = _ops.linear(F.linear(x, self.lora_rows), places, None, y)
        return y

    def _product(self, x: Tensor) -> Tensor:
        if self.input_order is not None:
            x = x.index_select(-1, self.input_order)
        bias = self.bias if self.output_places is None else None
        if self.blocks is None:
            y = F.linear(x, self.weight.t() if self.transposed else self.weight, bias)
        else:
            y = _ops.quantized_linear(x, self.weight, self.blocks.type, bias)
        if self.output_places is None:
            return y
        y = y.index_select(-1, self.output_places)
        return y if self.bias is None else y + self.bias


class Table(Matrix):
    """An embedding that gives float32, whatever dtype it is stored in."""

    #: After `train_only`: what is added to some rows, and each token's row in that.
    changes: nn.Parameter | None
    change_of: Tensor | None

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
        self.register_parameter("changes", None)
        self.register_buffer("change_of", None, persistent=False)

    @property
    def adapted(self) -> bool:
        return super().adapted or self.changes is not None

    def train_only(self, ids: Sequence[int]) -> None:
        """Spares the other tokens a gradient and an optimizer's state. `changes` is untouched."""
        places = [0] * self.in_features
        # Row 0 gets no gradient, and stays zero.
        for place, token in enumerate(ids, 1):
            places[token] = place * (token != self.padding_id)
        self.changes, self.change_of = blank(len(ids) + 1, self.out_features), wherry.tensor(places)
        self.weight.requires_grad_(False)

    def pretrained(self, first: int, end: int) -> Tensor:
        rows = super().pretrained(first, end)
        if self.changes is None or self.change_of is None:
            return rows
        return rows + reordered_rows(self.changes.detach(), self.change_of, first, end)

    def forward(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.weight, self.padding_id)
        x = x.float() if self.blocks is None else _ops.dequantize(x, self.blocks.type)
        if self.lora_A is not None and self.lora_B is not None:
            columns = self.lora_A.index_select(1, ids.flatten()).t()
            x = x + F.linear(columns * self.lora_scale, self.lora_B).view(x.shape)
        if self.lora_rows is not None:
            x = x + self._hits(ids) @ self.lora_rows
        if self.changes is not None and self.change_of is not None:
            places = self.change_of.index_select(0, ids.flatten()).view(ids.shape)
            x = x + F.embedding(places, self.changes, 0)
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
