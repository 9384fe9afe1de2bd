"""Recurrent layers and their cells."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import wherry
from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn._packed import PackedSequence
from wherry.nn.modules._layer import DType, Layer
from wherry.nn.modules._recurrence import GATES, State, advance, initial_state, mode_of, scan
from wherry.nn.modules.linear import init_by_fan_in


class _Recurrent(Layer):
    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int, outputs: int, *where: Any) -> None:
        rows = GATES[self.mode] * self.hidden_size
        device, dtype = where
        self._new_parameter("weight_ih" + suffix, (rows, inputs), device, dtype)
        self._new_parameter("weight_hh" + suffix, (rows, outputs), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self._new_parameter(name + suffix, (rows,), device, dtype, self.bias)

    def reset_parameters(self) -> None:
        init_by_fan_in(self.hidden_size, *self.parameters(recurse=False))

    def _is_batched(self, input: Tensor, ndim: int) -> bool:
        name = type(self).__name__
        if input.ndim not in (ndim - 1, ndim):
            raise ValueError(f"{name}: expected {ndim - 1}D or {ndim}D input, got {input.ndim}D")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"{name}: input_size is {self.input_size}, but the input is {list(input.shape)}"
            )
        return input.ndim == ndim

    def extra_repr(self) -> str:
        usual = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False}
        usual |= {"dropout": 0, "bidirectional": False}
        changed = [name for name, value in usual.items() if getattr(self, name, value) != value]
        settings = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{settings}"


class _Cell(_Recurrent):
    def _build(self, device: Any, dtype: DType) -> None:
        self._add_weights("", self.input_size, self.hidden_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Tensor | Sequence[Tensor] | None = None) -> Any:
        self._is_batched(input, 2)
        sizes = [self.hidden_size] * (2 if self.mode == "LSTM" else 1)
        state = initial_state(hx, input, [(*input.shape[:-1], size) for size in sizes])
        gates = F.linear(input, self.weight_ih, self.bias_ih)
        state = advance(self.mode, gates, state, self.weight_hh, self.bias_hh, None)
        return state if self.mode == "LSTM" else state[0]


class RNNCell(_Cell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(mode_of(nonlinearity), input_size, hidden_size, bias)
        self.nonlinearity = nonlinearity
        self._build(device, dtype)


class _GatedCell(_Cell):
    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(self._mode, input_size, hidden_size, bias)
        self._build(device, dtype)


class LSTMCell(_GatedCell):
    _mode = "LSTM"


class GRUCell(_GatedCell):
    _mode = "GRU"


class RNNBase(_Recurrent):
    """Layers of cells over [time, batch, features], or over a PackedSequence."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if mode not in GATES:
            raise ValueError(f"Unrecognized RNN mode: {mode}")
        if hidden_size <= 0 or num_layers <= 0:
            raise ValueError("hidden_size and num_layers must be greater than zero")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError("proj_size is only for LSTM, and must be smaller than hidden_size")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, not {dropout}")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, and num_layers is 1", stacklevel=3)
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        outputs = proj_size or hidden_size
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                inputs = outputs * (1 + bidirectional) if layer else input_size
                self._add_weights(suffix, inputs, outputs, device, dtype)
                shape = (proj_size, hidden_size)
                self._new_parameter("weight_hr" + suffix, shape, device, dtype, proj_size > 0)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def flatten_parameters(self) -> None:
        """Does nothing, as in PyTorch on a CPU."""

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        sizes = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        return [(self.num_layers * (1 + self.bidirectional), *batch, size) for size in sizes]

    def _run(self, rows: Tensor, counts: list[int], first: State) -> tuple[Tensor, State]:
        """`rows` has each step's sequences in turn, and `counts` how many those are."""
        last: list[State] = []
        for layer in range(self.num_layers):
            rows = F.dropout(rows, self.dropout, self.training and layer > 0)
            outputs = []
            for suffix in self._suffixes(layer):
                names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
                weights = [getattr(self, name + suffix) for name in names]
                state = tuple(part[len(last)] for part in first)
                output, state = scan(self.mode, rows, counts, state, weights, "reverse" in suffix)
                outputs.append(output)
                last.append(state)
            rows = wherry.cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(wherry.stack(parts) for parts in zip(*last))

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        self._is_batched(input.data, 3)
        counts = input.batch_sizes.tolist()
        state = initial_state(hx, input.data, self._state_shapes(counts[0]))
        if input.sorted_indices is not None:
            state = tuple(part.index_select(1, input.sorted_indices) for part in state)
        rows, state = self._run(input.data, counts, state)
        if input.unsorted_indices is not None:
            state = tuple(part.index_select(1, input.unsorted_indices) for part in state)
        return input._replace(data=rows), state

    def _run_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        batched = self._is_batched(input, 3)
        steps = input.transpose(0, 1) if batched and self.batch_first else input
        if len(steps) == 0:
            raise RuntimeError(f"{type(self).__name__}: the sequence must have at least one step")
        state = initial_state(hx, input, self._state_shapes(*steps.shape[1:-1]))
        if not batched:
            rows, state = self._run(steps, [1] * len(steps), tuple(s.unsqueeze(1) for s in state))
            return rows, tuple(part.squeeze(1) for part in state)
        length, batch = steps.shape[:2]
        rows, state = self._run(steps.flatten(0, 1), [batch] * length, state)
        output = rows.view(length, batch, rows.shape[1])
        return (output.transpose(0, 1) if self.batch_first else output), state

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | Sequence[Tensor] | None = None
    ) -> tuple[Any, Any]:
        output, state = (
            self._run_packed(input, hx)
            if isinstance(input, PackedSequence)
            else self._run_padded(input, hx)
        )
        return output, (state if self.mode == "LSTM" else state[0])


class RNN(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = mode_of(nonlinearity)
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)
