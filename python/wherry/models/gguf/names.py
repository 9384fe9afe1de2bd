"""Each parameter's name and layout in a GGUF file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import gguf

import wherry
from wherry.models.config import ModelConfig
from wherry.models.families import FAMILIES
from wherry.models.gguf_form.description import Gguf, Layout

_ARCHITECTURES = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
# Tensors of a layer that some converters write in place of several, whose rows they hold in turn.
_JOINED = {
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
}


@dataclass(frozen=True)
class Place:
    parameter: str
    name: str
    layout: Layout
    #: The parameter's.
    shape: tuple[int, ...]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.layout.shape(self.shape)


def description_of(config: ModelConfig) -> Gguf:
    description = FAMILIES[config.family].gguf
    if description is None:
        known = ", ".join(name for name, family in FAMILIES.items() if family.gguf)
        raise ValueError(f"cannot export a {config.family} model, only {known}")
    if description.architecture not in _ARCHITECTURES:
        raise ImportError(f"the gguf package is too old for {config.family}: pip install -U gguf")
    return description


def _known_names(description: Gguf, parameter: str) -> list[str]:
    """What the `gguf` package calls the parameter, or each of its parts."""
    for old, new in description.renames.items():
        if old in parameter:
            return [parameter.replace(old, part) for part in new.split()]
    return [parameter]


def places(config: ModelConfig) -> Iterator[Place]:
    """A tied head is not among them."""
    description = description_of(config)
    names = gguf.get_tensor_name_map(_ARCHITECTURES[description.architecture], config.layers)
    model = FAMILIES[config.family].build(config, wherry.float32)
    for name, parameter in model.state_dict().items():
        if config.tied and name == "lm_head.weight":
            continue
        parts = _known_names(description, name)
        for number, known in enumerate(parts):
            target = names.get_name(known, try_suffixes=(".weight", ".bias"))
            if target is None:
                raise ValueError(f"llama.cpp's {description.architecture} has no tensor for {name}")
            layout, rows = description.layout(config, target), len(parameter) // len(parts)
            if len(parts) > 1:
                layout = replace(layout, rows=[*range(number * rows, (number + 1) * rows)])
            yield Place(name, target, layout, tuple(parameter.shape))


def parts_of_tensor(name: str) -> list[str]:
    """The tensors that one of this name stands for, if it is of a kind that joins several."""
    kind = name.split(".")[2] if name.count(".") == 3 else ""
    return [name.replace(kind, part) for part in _JOINED.get(kind, ())]
