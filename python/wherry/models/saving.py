"""From a module back to a folder that `transformers` loads."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import wherry
from wherry._io.files import write_json
from wherry._io.tensor_file import Entry, Outgoing, write_tensors
from wherry.models.base import LanguageModel
from wherry.models.families import FAMILIES
from wherry.models.folder import TOKENIZER_FILES
from wherry.models.layers import Projection
from wherry.models.loading import source_of, stored_names
from wherry.models.lora import adapters, merged_blocks, save_adapter
from wherry.models.weights import SINGLE


class Tokenizer(Protocol):
    """What saving needs of `wherry.tokenizer.Tokenizer`, which lies above this package."""

    def save(self, folder: Path) -> None: ...


def _outgoing(model: LanguageModel) -> dict[str, Outgoing]:
    entries = source_of(model).entries
    modules = dict(model.named_modules())
    parameters = dict(model.named_parameters())
    tensors = {}
    for name, stored in stored_names(model).items():
        owner, _, kind = name.rpartition(".")
        layer, entry = modules[owner], entries[stored]
        if isinstance(layer, Projection) and kind == "weight":
            tensors[name] = Outgoing(entry.shape, entry.dtype, partial(merged_blocks, layer))
        else:
            tensors[name] = Outgoing.of(parameters[name], entry.dtype)
    return tensors


def saved_bytes(model: LanguageModel) -> int:
    """The size of the tensors that `save_pretrained` writes."""
    merged = sum(Entry(t.shape, t.dtype).nbytes for t in _outgoing(model).values())
    return merged + sum(4 * parameter.numel() for parameter in adapters(model).values())


def _settings(model: LanguageModel, tensors: dict[str, Outgoing]) -> dict[str, Any]:
    settings = dict(model.config.raw)
    # These point at the source repository's code and files, which are not copied.
    for key in ("auto_map", "custom_pipelines", "transformers_weights", "_name_or_path"):
        settings.pop(key, None)
    settings["architectures"] = [FAMILIES[model.config.family].architectures[0]]
    sizes: Counter[wherry.dtype] = Counter()
    for tensor in tensors.values():
        sizes[tensor.dtype] += Entry(tensor.shape, tensor.dtype).nbytes
    dtype = str(sizes.most_common(1)[0][0]).rpartition(".")[2]
    for key in [key for key in ("dtype", "torch_dtype") if key in settings] or ["torch_dtype"]:
        settings[key] = dtype
    return settings


def save_pretrained(
    model: LanguageModel, folder: str | os.PathLike[str], tokenizer: Tokenizer | None = None
) -> None:
    """Writes the model in its source's dtype, with its tokenizer, template and generation config.

    `tokenizer` takes the place of the source's.
    LoRA adapters are merged into the weights, and also written on their own to `adapter/`.
    """
    folder = Path(folder)
    source = source_of(model)
    folder.mkdir(parents=True, exist_ok=True)
    tensors = _outgoing(model)
    write_tensors(folder / SINGLE, tensors)
    write_json(folder / "config.json", _settings(model, tensors))
    if model.lora is not None:
        save_adapter(model, folder / "adapter")
    if tokenizer is not None:
        tokenizer.save(folder)
    elif folder.resolve() != source.folder.resolve():
        for name in TOKENIZER_FILES:
            if (source.folder / name).is_file():
                shutil.copyfile(source.folder / name, folder / name)
