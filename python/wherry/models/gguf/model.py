"""A GGUF file as a model: its settings and tokenizer become a folder, and its tensors stay put."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from wherry.models.config import ModelConfig
from wherry.models.families import FAMILIES, config_from
from wherry.models.folder import temporary_folder
from wherry.models.gguf.file import CutShortError, Stored, read_header
from wherry.models.gguf.names import Place, description_of, parts_of_tensor, places
from wherry.models.gguf.ollama import OllamaModel
from wherry.models.gguf.vocabulary import write_tokenizer_files
from wherry.models.gguf.weights import GgufWeights, entry_of
from wherry.models.gguf_form.packed import BLOCK_TYPES, FLOAT_TYPES, Packed
from wherry.models.hub import Repository
from wherry.models.settings import Settings, UnsupportedModelError

#: The keys of generation_config.json, as GGUF's `general.sampling` and Ollama have them.
SAMPLING = {
    "temperature": ("temp", "temperature"),
    "top_k": ("top_k", "top_k"),
    "top_p": ("top_p", "top_p"),
    "repetition_penalty": ("penalty_repeat", "repeat_penalty"),
}
_FIRST_BYTES = 16 << 20
_MAX_TABLE = 1 << 14
_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
# Ollama's files hold a model's vision, audio and drafting parts too.
_NOT_TEXT = ("v.", "a.", "mm.", "mtp.", "model.vision_tower.")


def parts_of(path: Path) -> list[Path]:
    """All the files of a model that `llama-gguf-split` may have cut up."""
    if split := _SPLIT.fullmatch(path.name):
        numbers = range(1, max(1, int(split[2])) + 1)
        return [path.with_name(f"{split[1]}-{n:05}-of-{split[2]}.gguf") for n in numbers]
    return [path]


def _family(header: Settings) -> str:
    architecture, where = header.get("general.architecture"), header.where
    if header.get("general.type") == "adapter":
        raise UnsupportedModelError(
            f"{where} is an adapter, not a model. Name the folder that it was exported from."
        )
    if (experts := header.get("expert_count", 0)) not in (0, 1):
        raise UnsupportedModelError(
            f"{where}: this is a mixture of experts (expert_count is {experts!r:.20}), and wherry "
            "trains dense models only. Use a dense model of the same family."
        )
    known = {
        f.gguf.architecture: name for name, f in FAMILIES.items() if f.gguf and f.gguf.settings
    }
    if not isinstance(architecture, str) or architecture not in known:
        raise UnsupportedModelError(
            f"{where}: unknown architecture {architecture!r:.80}; wherry reads {', '.join(known)}"
        )
    if not header.flag("attention.causal", True):
        header.unsupported("attention.causal", "it reads models that generate text")
    return known[architecture]


def _check_types(tensors: Mapping[str, Stored], where: str) -> None:
    other = {t.type: name for name, t in tensors.items() if t.type not in FLOAT_TYPES | BLOCK_TYPES}
    if other:
        kinds = ", ".join(gguf.GGMLQuantizationType(number).name for number in other)
        raise UnsupportedModelError(
            f"{where} has tensors of type {kinds}, such as {min(other.values())!r:.80}. "
            f"wherry reads F32, F16, BF16, {', '.join(BLOCK_TYPES.values())}: "
            "use a Q4_K_M or Q8_0 file."
        )


def _take_apart(wanted: Mapping[str, Place], tensors: dict[str, Stored]) -> dict[str, list[str]]:
    """Replaces each tensor that joins several by those, and returns their names by its own."""
    joined = {}
    for name in sorted(tensors.keys() - wanted.keys()):
        parts = parts_of_tensor(name)
        if not parts or not wanted.keys() >= {*parts}:
            continue
        shapes = [wanted[part].stored_shape for part in parts]
        if tensors[name].shape == (sum(shape[0] for shape in shapes), *shapes[0][1:]):
            joined[name], rest = parts, tensors.pop(name)
            for part, shape in zip(parts, shapes, strict=True):
                tensors[part] = replace(rest, shape=shape)
                rest = replace(rest, offset=rest.offset + tensors[part].nbytes)
    return joined


def _match(
    config: ModelConfig, wanted: Iterable[Place], tensors: dict[str, Stored], where: str
) -> dict[str, tuple[Place, Stored]]:
    found, description = {}, description_of(config)
    for place in wanted:
        # Ollama's converter leaves the ending off some names.
        other = description.other_names.get(place.name, place.name.rpartition(".")[0])
        stored = tensors.pop(place.name, None) or tensors.pop(other, None)
        shape = place.stored_shape
        if stored is None:
            raise ValueError(f"{where} is damaged: it lacks {place.name}")
        if [n for n in stored.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(
                f"{where} is damaged: {place.name} is {list(stored.shape)}, "
                f"but its settings imply {list(shape)}"
            )
        found[place.parameter] = (place, replace(stored, shape=shape))
    if extra := [name for name in tensors if not description.unused(config, name)]:
        raise UnsupportedModelError(f"{where}: wherry's {config.family} has no {extra[0]!r:.80}")
    return found


def _sampling(header: Settings, parameters: Mapping[str, Any]) -> dict[str, Any]:
    found = {
        key: value
        for key, (own, ollama) in SAMPLING.items()
        if (value := parameters.get(ollama, header.get(f"general.sampling.{own}"))) is not None
    }
    # transformers refuses to save settings for sampling in a model that does not sample.
    if not found.keys() - {"repetition_penalty"} or found.get("temperature") == 0:
        return {key: value for key, value in found.items() if key == "repetition_penalty"}
    return found | {"do_sample": True}


class GgufModel:
    """Opening one checks its header. With a `repository`, the rest is not downloaded yet."""

    def __init__(
        self,
        path: Path,
        name: str,
        repository: Repository | None = None,
        ollama: OllamaModel | None = None,
    ) -> None:
        self.files, self._repository = parts_of(path), repository
        self.folder = temporary_folder("gguf")
        self._stamps = {file: _stamp(file) for file in self.files if file.exists()}
        header, tensors = self._read(name)
        family = FAMILIES[kind := _family(header)]
        _check_types(tensors, name)
        if len(getattr(tensors.get("token_embd.weight"), "shape", ())) != 2:
            raise ValueError(f"{name} is not a whole model: it lacks token_embd.weight")
        tables = {key: tensors.pop(key) for key in [*tensors] if key.startswith("rope_")}
        header.defaults(**{key: self._table(stored, name) for key, stored in tables.items()})

        assert family.gguf is not None and family.gguf.settings is not None
        raw = {"model_type": kind, "architectures": [family.architectures[0]]}
        raw |= family.gguf.settings(header, {key: t.shape for key, t in tensors.items()})
        config = config_from(raw, name)
        wanted = {place.name: place for place in places(config)}
        #: The file's tensors that hold several, with llama.cpp's usual names for those.
        self.joined = _take_apart(wanted, tensors)
        self.tensors = _match(config, wanted.values(), tensors, name)
        self.entries = {key: entry_of(*both) for key, both in self.tensors.items()}
        beside = ollama or OllamaModel(path)
        header.defaults(**{"tokenizer.chat_template": beside.template})
        ids = write_tokenizer_files(header, self.folder, config.vocab_size, beside.system)
        self.config = config_from(raw | ids, name)
        generation = ids | _sampling(header, beside.parameters)
        (self.folder / "config.json").write_text(json.dumps(self.config.raw, indent=1))
        (self.folder / "generation_config.json").write_text(json.dumps(generation, indent=1))

    def packed(self, name: str) -> Packed | None:
        place, stored = self.tensors[name]
        layout = place.layout
        turned = layout.transposed and stored.type in FLOAT_TYPES
        if len(place.shape) != 2 or layout.values or turned:
            return None
        where = (stored.nbytes // stored.shape[0], stored.path, stored.offset)
        return Packed(stored.type, stored.shape, *where, layout.rows, layout.columns)

    def open(self) -> GgufWeights:
        for file, stamp in self._stamps.items():
            if _stamp(file) != stamp:
                raise OSError(
                    f"{file} changed after wherry read its header. Run the command again."
                )
        return GgufWeights(self.tensors)

    def _read(self, name: str) -> tuple[Settings, dict[str, Stored]]:
        values: dict[str, Any] = {}
        tensors: dict[str, Stored] = {}
        for file in self.files:
            where = name if len(self.files) == 1 else f"{name} ({file.name})"
            own, held = self._header(file, where)
            values = own | values
            tensors |= {key: t for key, t in held.items() if not key.startswith(_NOT_TEXT)}
        if values.get("split.count", 0) not in (0, len(self.files)):
            raise ValueError(f"{name} is one part of a split model. Keep the parts' own names.")
        prefix = f"{values.get('general.architecture')}."
        return Settings({key.removeprefix(prefix): v for key, v in values.items()}, name), tensors

    def _header(self, file: Path, where: str) -> tuple[dict[str, Any], dict[str, Stored]]:
        if self._repository is None or file.exists():
            return read_header(file, where)
        size = self._repository.files.get(str(file.relative_to(self._repository.folder)), 0)
        count = _FIRST_BYTES
        while True:
            try:
                values, tensors = read_header(
                    self._reach(file, 0, min(count, size))[0], where, size
                )
                return values, {key: replace(t, path=file) for key, t in tensors.items()}
            except CutShortError:
                if count >= size:
                    raise
                count *= 2
            finally:
                (self.folder / "part").unlink(missing_ok=True)

    def _reach(self, file: Path, start: int, end: int) -> tuple[Path, int]:
        """A local file that has these bytes of `file`, and where they start in it."""
        if self._repository is not None and not file.exists():
            name = str(file.relative_to(self._repository.folder))
            if self._repository.fetch_part(name, start, end, self.folder / "part"):
                return self.folder / "part", 0
            self._repository.download([name])
        return file, start

    def _table(self, stored: Stored, where: str) -> list[float]:
        if stored.type != gguf.GGMLQuantizationType.F32 or stored.nbytes > 4 * _MAX_TABLE:
            raise ValueError(f"{where} is damaged: a RoPE table is not a short list of F32")
        path, start = self._reach(stored.path, stored.offset, stored.offset + stored.nbytes)
        return [float(x) for x in np.fromfile(path, "<f4", stored.nbytes // 4, offset=start)]


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=4)
def _opened(path: Path, stamps: tuple[object, ...]) -> GgufModel:
    return GgufModel(path, str(path))


def open_file(path: Path) -> GgufModel:
    """Making the tokenizer's files can take seconds, so it is done once for an unchanged file."""
    return _opened(path, tuple(map(_stamp, parts_of(path))))
