"""What a family says about its GGUF form. One description serves writing and reading."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import wherry
from wherry import Tensor
from wherry.models.config import ModelConfig
from wherry.models.settings import Settings

Metadata = dict[str, Any]
"""A model's keys, less the architecture's name. Settings that llama.cpp keeps as small tensors,
such as "rope_freqs.weight", are lists under the tensor's name."""
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Layout:
    """How a tensor of the file differs from the parameter that transformers has."""

    transposed: bool = False
    #: The file's row i is the parameter's row `rows[i]`; and likewise for columns.
    rows: Sequence[int] | None = None
    columns: Sequence[int] | None = None
    #: The file drops the second axis, of size 1.
    squeezed: bool = False
    #: From the parameter's values to the file's, and back.
    values: tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]] | None = None
    #: A matrix that llama.cpp takes only in float32, as it does every vector.
    float32: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.transposed or self.rows or self.columns or self.squeezed or self.values)

    def shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        shape = shape[:1] + shape[2:] if self.squeezed else shape
        shape = shape[::-1] if self.transposed else shape
        return shape if self.rows is None else (len(self.rows), *shape[1:])

    def to_file(self, tensor: Tensor) -> Tensor:
        tensor = tensor.squeeze(1) if self.squeezed else tensor
        tensor = tensor.t() if self.transposed else tensor
        for axis, order in enumerate((self.rows, self.columns)):
            if order is not None:
                tensor = tensor.index_select(axis, wherry.tensor(order))
        return tensor if self.values is None else self.values[0](tensor.float())

    def from_file(self, tensor: Tensor) -> Tensor:
        tensor = tensor if self.values is None else self.values[1](tensor.float())
        for axis, order in enumerate((self.rows, self.columns)):
            if order is not None:
                tensor = tensor.index_select(axis, wherry.tensor(order).argsort())
        tensor = tensor.t() if self.transposed else tensor
        return tensor.unsqueeze(1) if self.squeezed else tensor


def plain(config: ModelConfig, name: str) -> Layout:
    return Layout()


@dataclass(frozen=True)
class Gguf:
    architecture: str
    #: Refuses what llama.cpp would compute differently.
    metadata: Callable[[ModelConfig], Metadata]
    #: What config.json would hold. None where the files are read as another family's.
    settings: Callable[[Settings, Shapes], dict[str, Any]] | None
    #: By the tensor's name in the file.
    layout: Callable[[ModelConfig, str], Layout] = plain
    #: A replacement in a parameter's name, after which the `gguf` package knows it. Several, with
    #: spaces between, are for a parameter that the file has as that many equal blocks of rows.
    renames: Mapping[str, str] = field(default_factory=dict)
    #: `tokenizer.ggml.model`, where llama.cpp has a tokenizer just for this family.
    tokenizer: str | None = None
    #: False where Ollama runs the family in an engine of its own, which takes no adapters.
    adapters_in_ollama: bool = True
    #: The Modelfile's further lines, given the text of a prompt.
    modelfile: Callable[[str], Sequence[str]] = lambda prompt: ()
    #: Names that Ollama's converter gave to tensors, by llama.cpp's.
    other_names: Mapping[str, str] = field(default_factory=dict)
    #: Whether a tensor that is no parameter may be in a file, and be left there.
    unused: Callable[[ModelConfig, str], bool] = lambda config, name: False


def refuse(config: ModelConfig, ignored: Mapping[str, object]) -> None:
    """`ignored` says of each setting whether the model has it and llama.cpp does not."""
    for what, needed in ignored.items():
        if needed:
            raise ValueError(
                f"cannot export this {config.family} model: llama.cpp would ignore {what}"
            )
