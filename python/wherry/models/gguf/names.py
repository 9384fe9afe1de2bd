"""Each parameter's name and layout in a GGUF file."""

from __future__ import annotations

from dataclasses import dataclass

import gguf

import wherry
from wherry.models.config import ModelConfig
from wherry.models.families import FAMILIES
from wherry.models.gguf_form.description import Gguf, Layout

_ARCHITECTURES = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}


@dataclass(frozen=True)
class Place:
    name: str
    layout: Layout
    #: The parameter's.
    shape: tuple[int, ...]


def description_of(config: ModelConfig) -> Gguf:
    description = FAMILIES[config.family].gguf
    if description is None:
        known = ", ".join(name for name, family in FAMILIES.items() if family.gguf)
        raise ValueError(f"cannot export a {config.family} model, only {known}")
    if description.architecture not in _ARCHITECTURES:
        raise ImportError(f"the gguf package is too old for {config.family}: pip install -U gguf")
    return description


def places(config: ModelConfig) -> dict[str, Place]:
    """By the parameter's name. A tied head is not among them."""
    description = description_of(config)
    names = gguf.get_tensor_name_map(_ARCHITECTURES[description.architecture], config.layers)
    found = {}
    model = FAMILIES[config.family].build(config, wherry.float32)
    for name, parameter in model.state_dict().items():
        if config.tied and name == "lm_head.weight":
            continue
        known = name
        for old, new in description.renames.items():
            known = known.replace(old, new)
        target = names.get_name(known, try_suffixes=(".weight", ".bias"))
        if target is None:
            raise ValueError(f"llama.cpp's {description.architecture} has no tensor for {name}")
        found[name] = Place(target, description.layout(config, target), tuple(parameter.shape))
    return found
