"""From a module back to a folder that `transformers` loads."""

from __future__ import annotations

import copy
import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import wherry
from wherry import Tensor
from wherry._io.files import read_json, write_json
from wherry._io.tensor_file import Entry, Outgoing, row_blocks, write_tensors
from wherry.models.adapter_files import CONFIG as ADAPTER_CONFIG
from wherry.models.adapter_files import adapter_tensors, save_adapter
from wherry.models.base import LanguageModel
from wherry.models.folder import PROCESSOR_FILES, TOKENIZER_FILES
from wherry.models.heads import architecture, write_pooling
from wherry.models.lora import merged_blocks
from wherry.models.matching import (
    HEAD,
    TEXT_PARTS,
    body_prefix,
    carried_names,
    matrix_of,
    pretrained_tensors,
    source_of,
    stored_names,
)
from wherry.models.storage import Dtype, check_dtype
from wherry.models.weights import SINGLE

_GENERATION = "generation_config.json"
_TEMPLATES = "additional_chat_templates"
_EXPONENT_BITS = 0x7F800000


class Tokenizer(Protocol):
    """What saving needs of `wherry.tokenizer.Tokenizer`, which lies above this package."""

    @property
    def stop_ids(self) -> frozenset[int]: ...

    def special_id(self, name: str) -> int | None: ...

    def save(self, folder: Path) -> None: ...


def _rounded_without_bias(
    blocks: Callable[[], Iterable[Tensor]], dtype: wherry.dtype, generator: wherry.Generator
) -> Iterator[Tensor]:
    """Each value goes up or down, with odds that keep its mean. The nearest is often the old."""
    info = wherry.finfo(dtype)
    for block in blocks():
        values = block.float().contiguous()
        power = (values.view(wherry.int32) & _EXPONENT_BITS).view(wherry.float32)
        # The floor keeps the spacing a normal number, which no processor flushes to zero.
        spacing = (power * info.eps).clamp(min=max(info.tiny * info.eps, 2.0**-126))
        steps = values / spacing
        lower = steps.floor()
        yield (lower + (wherry.rand(steps.shape, generator=generator) < steps - lower)) * spacing


def _is_tied(model: LanguageModel) -> bool:
    """Whether the head and the embedding are still one matrix, with their adapters added in."""
    if not model.config.tied or model.config.head.kind != "generate":
        return model.config.tied
    head, embedding = model.lm_head, model.embedding
    return head.lora_A is embedding.lora_A and head.lora_rows is embedding.lora_rows


def _saved_name(model: LanguageModel, name: str, prefix: str) -> str:
    """`prefix` is the source's. A multimodal model keeps it, as its other parts do."""
    own = model.prefix + "."
    if model.config.multimodal and name == HEAD and prefix == TEXT_PARTS[1]:
        return "language_model." + HEAD
    if model.config.multimodal or model.config.head.kind == "embed":
        start = prefix if model.config.multimodal else ""
        return start + name.removeprefix(own) if name.startswith(own) else name
    return name


def _own_tensors(model: LanguageModel) -> dict[str, Outgoing]:
    """The model's tensors, by its own names, in their source's dtypes."""
    entries, names = source_of(model).entries, stored_names(model)
    tensors = pretrained_tensors(model)
    if model.config.tied and not _is_tied(model):
        tensors[HEAD] = model.lm_head.weight
        names[HEAD] = names[f"{model.prefix}.{model.embedding_name}.weight"]
    result = {}
    for name, tensor in tensors.items():
        layer = matrix_of(model, name)
        dtype = entries[names[name]].dtype if name in names else wherry.float32
        if layer is None:
            result[name] = Outgoing(tuple(tensor.shape), dtype, partial(row_blocks, tensor))
        else:
            result[name] = Outgoing(layer.shape, dtype, partial(merged_blocks, layer))
    return result


def _fits(tensor: Outgoing) -> bool:
    """Whether its dtype holds the tensor's values exactly."""
    return tensor.dtype.itemsize >= 4 or all(
        block.dtype == tensor.dtype or wherry.equal(block.to(tensor.dtype).float(), block.float())
        for block in tensor.blocks()
    )


def _carried(model: LanguageModel, files: ExitStack) -> dict[str, Outgoing]:
    """The tensors that go from the source's files, which are opened in `files`, as they are."""
    names, prefix = carried_names(model), body_prefix(model)
    if not names:
        return {}
    files.callback((weights := source_of(model).open()).close)
    tensors = {}
    for stored in names:
        entry, own = weights.entries[stored], f"{model.prefix}.{stored.removeprefix(prefix)}"
        name = stored if model.config.multimodal else _saved_name(model, own, prefix)
        tensors[name] = Outgoing(entry.shape, entry.dtype, partial(weights.chunks, stored), False)
    return tensors


def _outgoing(model: LanguageModel, dtype: Dtype) -> tuple[dict[str, Outgoing], wherry.dtype]:
    """The tensors to write, and the dtype in which they load without loss."""
    prefix, generator = body_prefix(model), wherry.Generator().manual_seed(0)
    tensors = {}
    sizes: Counter[wherry.dtype] = Counter()
    wide = "float32" in (model.config.raw.get(key) for key in ("dtype", "torch_dtype"))
    wide = wide or model.config.head.kind == "classify"
    for name, tensor in _own_tensors(model).items():
        if isinstance(dtype, str):
            if not _fits(tensor):
                tensor, wide = replace(tensor, dtype=wherry.float32), True
        elif dtype == wherry.float32:
            tensor = replace(tensor, dtype=dtype)
        else:
            blocks = partial(_rounded_without_bias, tensor.blocks, dtype, generator)
            tensor = replace(tensor, dtype=dtype, blocks=blocks)
        tensors[_saved_name(model, name, prefix)] = tensor
        sizes[tensor.dtype] += Entry(tensor.shape, tensor.dtype).nbytes
    wide = wide and isinstance(dtype, str) and wherry.float32 in sizes
    return tensors, wherry.float32 if wide else sizes.most_common(1)[0][0]


def _adapter_alone(model: LanguageModel, merge: bool) -> bool:
    if not merge and model.lora is None:
        raise ValueError("merge=False saves an adapter, and the model has none")
    return model.lora is not None and (model.quantized or not merge)


def saved_bytes(model: LanguageModel, *, dtype: Dtype = "auto", merge: bool = True) -> int:
    """The size of the tensors that `save_pretrained` writes, once the model has been trained."""
    total = sum(4 * t.numel() for t in adapter_tensors(model).values()) if model.lora else 0
    if _adapter_alone(model, merge):
        return total
    trained = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    trained.update(model.lora.replaced if model.lora else ())
    for name, tensor in _own_tensors(model).items():
        layer = matrix_of(model, name)
        changes = name in trained or (layer is not None and layer.adapted)
        chosen = wherry.float32 if changes else tensor.dtype
        total += Entry(tensor.shape, chosen if isinstance(dtype, str) else dtype).nbytes
    return total + sum(source_of(model).entries[name].nbytes for name in carried_names(model))


def _settings(model: LanguageModel, dtype: wherry.dtype, pad: int | None) -> dict[str, Any]:
    config, head = model.config, model.config.head
    settings = copy.deepcopy(config.raw)
    # These point at the source repository's code and files, which are not copied.
    for key in ("auto_map", "custom_pipelines", "transformers_weights", "_name_or_path"):
        settings.pop(key, None)
    settings["architectures"] = [architecture(config, head.kind)]
    if "dtype" not in settings:
        settings["torch_dtype"] = None
    for part in (settings, *(value for value in settings.values() if isinstance(value, dict))):
        for key in {"dtype", "torch_dtype"} & part.keys():
            part[key] = str(dtype).rpartition(".")[2]
    text = settings["text_config"] if config.multimodal else settings
    if source_of(model).config.tied and not _is_tied(model):
        settings["tie_word_embeddings"] = text["tie_word_embeddings"] = False
        settings.pop("tie_embedding", None)
    if head.kind == "classify":
        for key in ("num_labels", "_num_labels"):
            settings.pop(key, None)
        settings["id2label"] = dict(enumerate(head.labels))
        settings["label2id"] = {name: index for index, name in enumerate(head.labels)}
        if sorted(head.labels) != sorted(source_of(model).config.head.labels):
            settings["problem_type"] = "single_label_classification"
        if model.causal and pad is not None and pad < config.vocab_size:
            # transformers finds the last token of a padded text by it.
            text["pad_token_id"] = pad
    return settings


def _add_stop_tokens(model: LanguageModel, folder: Path, stops: Collection[int]) -> None:
    path, raw = folder / _GENERATION, model.config.raw
    keys = ("bos_token_id", "eos_token_id", "pad_token_id")
    settings = read_json(path) if path.exists() else {key: raw[key] for key in keys if key in raw}
    known = settings.get("eos_token_id")
    known = [i for i in (known if isinstance(known, list) else [known]) if i is not None]
    if new := sorted(i for i in stops if i not in known and 0 <= i < model.config.vocab_size):
        write_json(path, settings | {"eos_token_id": known + new})


def _copy(source: Path, folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if (source / name).is_file() and folder.resolve() != source.resolve():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source / name, folder / name)


def save_pretrained(
    model: LanguageModel,
    folder: str | os.PathLike[str],
    tokenizer: Tokenizer | None = None,
    *,
    dtype: Dtype = "auto",
    merge: bool = True,
) -> None:
    """Writes the model, with its source's tokenizer, template and generation config.

    `tokenizer` takes the place of the source's, and its stop tokens go into the generation config.
    With the `dtype` "auto", a tensor keeps its source's dtype if that holds it exactly, and is
    float32 otherwise. A 16-bit `dtype` rounds at random, so that small updates survive on average.

    LoRA adapters are merged into the weights, and also written on their own to `adapter/`.
    Without `merge`, and on a quantized base, the folder holds the adapter and names its base.
    """
    check_dtype(dtype)
    folder, source, kind = Path(folder), source_of(model), model.config.head.kind
    alone = _adapter_alone(model, merge)
    if (other := folder / ("config.json" if alone else ADAPTER_CONFIG)).exists():
        raise FileExistsError(
            f"{other} would be read together with what is saved now. Save to another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    if not alone:
        with wherry.no_grad(), ExitStack() as files:
            tensors, loads_as = _outgoing(model, dtype)
            write_tensors(folder / SINGLE, tensors | _carried(model, files))
        pad = None if tokenizer is None else tokenizer.special_id("pad_token")
        write_json(folder / "config.json", _settings(model, loads_as, pad))
        _copy(source.folder, folder, PROCESSOR_FILES)
    if model.lora is not None:
        save_adapter(model, folder if alone else folder / "adapter")
    if kind == "embed":
        write_pooling(model.config, folder)
        _copy(source.folder, folder, ["config_sentence_transformers.json"])
    if tokenizer is None:
        templates = [f"{_TEMPLATES}/{p.name}" for p in source.folder.glob(f"{_TEMPLATES}/*.jinja")]
        _copy(source.folder, folder, (*TOKENIZER_FILES, *templates))
    else:
        tokenizer.save(folder)
        if kind == "generate":
            _add_stop_tokens(model, folder, tokenizer.stop_ids)
