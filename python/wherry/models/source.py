"""Where a model comes from: a folder, an adapter, a GGUF file, the hub, Ollama or `tiny`."""

from __future__ import annotations

import importlib.util
import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry._io.files import read_json
from wherry._io.tensor_file import Entry
from wherry.models.families import read_config
from wherry.models.folder import SMALL_FILES, TOKENIZER_FILES, temporary_folder
from wherry.models.gguf import ollama
from wherry.models.gguf_form.packed import Packed
from wherry.models.hub import Repository
from wherry.models.settings import UnsupportedModelError
from wherry.models.tiny import tiny_folder
from wherry.models.weights import INDEX, SINGLE, Weights, shard_names

if TYPE_CHECKING:
    from wherry.models.gguf.model import GgufModel
    from wherry.models.gguf.weights import GgufWeights

_ADAPTER = "adapter_config.json"
_TEMPLATES = "additional_chat_templates"
_HUB_FILES = (
    "config.json",
    *SMALL_FILES,
    f"{_TEMPLATES}/*.jinja",
    _ADAPTER,
    "wherry_adapter.json",
)
_USUAL_QUANTIZATION = "Q4_K_M"
_GGUF_NAME = re.compile(r"(?:.*[-./_])?([IT]?Q\d\w*|B?FP?\d+)(?:-\d+-OF-\d+)?\.GGUF")


def _looks_like_a_path(name: str) -> bool:
    odd = not name or name.startswith((".", "/", "~")) or name.count("/") > 1
    return odd or name.endswith(("/", ".gguf"))


def _is_gguf(path: Path) -> bool:
    if path.suffix.lower() == ".gguf" or not path.is_file():
        return path.suffix.lower() == ".gguf"
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _gguf_in(repository: Repository, wanted: str) -> str:
    """The file with this name or quantization. Left open, it is the only one, or the usual one."""
    files = [f for f in repository.files if f.endswith(".gguf") and "mmproj" not in f.lower()]
    kinds = {
        f: m[1] if (m := _GGUF_NAME.fullmatch(f.upper())) else f for f in sorted(files, key=len)
    }
    offered = list(dict.fromkeys(kinds.values()))
    if wanted in ("", "latest"):
        wanted = offered[0] if len(offered) == 1 else _USUAL_QUANTIZATION
    # A publisher's mark may come before the type, as in UD-Q4_K_XL.
    ending = re.compile(rf"(.*[-./_])?{re.escape(wanted)}((-\d+-of-\d+)?\.gguf)?", re.IGNORECASE)
    for file, kind in kinds.items():
        if ending.fullmatch(file) and len(wanted) >= len(kind):
            return file
    if not files:
        raise FileNotFoundError(f"{repository.name} on the hub has no GGUF file")
    raise FileNotFoundError(
        f"{repository.name} has no {wanted} file. It has {', '.join(sorted(offered))}: "
        f"name one, as in {repository.name}:{offered[0]}"
    )


def _base_of(adapter: Path) -> str:
    base = read_json(adapter / _ADAPTER).get("base_model_name_or_path")
    if not isinstance(base, str) or not base:
        raise ValueError(f"{adapter / _ADAPTER} names no base: set base_model_name_or_path there")
    nearby = adapter / base
    return str(nearby) if not os.path.lexists(base) and nearby.exists() else base


def _overlay(base: Path, adapter: Path) -> Path:
    """A folder of links to the base's small files, but for those that the adapter has too."""
    own = [name for name in (*SMALL_FILES, _TEMPLATES) if (adapter / name).exists()]
    if not own:
        return base
    # Half of one tokenizer and half of another would be neither.
    whole = "tokenizer.json" in own and "tokenizer_config.json" in own
    replaced = {*TOKENIZER_FILES, _TEMPLATES} - {"generation_config.json"} if whole else set()
    kept = {*SMALL_FILES, _TEMPLATES} - replaced
    links = {name: base / name for name in ("config.json", *kept) if (base / name).exists()}
    folder = temporary_folder("adapter")
    for name, target in (links | {name: adapter / name for name in own}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(target)
    return folder


class Source:
    """A model's files. Opening one fetches and checks everything but the weights.

    `folder` has config.json and the tokenizer's files. For an adapter's folder, `adapter` is that
    folder, and `name` and the weights are those of its base.
    """

    def __init__(self, name_or_folder: str | os.PathLike[str]) -> None:
        self.adapter: Path | None = None
        self.gguf: GgufModel | None = None
        self.folder = self._find(name_or_folder)
        if self._holds_adapter():
            self.adapter, base = self.folder, _base_of(self.folder)
            try:
                self.folder = self._find(base)
                if self._holds_adapter():
                    raise ValueError(f"{base} is an adapter too")
            except (OSError, ValueError) as error:
                error.add_note(
                    f"It is the base of the adapter, named in {self.adapter / _ADAPTER}."
                )
                raise
        self._weights_folder = self.folder
        self.config = read_config(self.folder) if self.gguf is None else self.gguf.config
        if self.adapter is not None:
            self.folder = _overlay(self.folder, self.adapter)

    @property
    def on_hub(self) -> bool:
        return self._repository is not None

    def _holds_adapter(self) -> bool:
        return (self.folder / _ADAPTER).exists() and not (self.folder / "config.json").exists()

    def _find(self, given: str | os.PathLike[str]) -> Path:
        self.name = os.fspath(given)
        self._repository: Repository | None = None
        path = Path(self.name).expanduser()
        if given == "tiny" and not (path / "config.json").exists():
            return tiny_folder()
        if self.name and path.is_dir():
            self.name = str(path.resolve())
            described = (path / "config.json").exists() or (path / _ADAPTER).exists()
            if not described and (found := sorted(path.glob("*.gguf"))):
                raise FileNotFoundError(f"{path} has no config.json. Name its file: {found[0]}")
            return path.resolve()
        if self.name and path.exists():
            if not _is_gguf(path):
                raise NotADirectoryError(
                    f"{path} is a file. Name the folder that holds config.json, or a GGUF file."
                )
            self.name = os.path.abspath(path)
            return self._open_gguf(Path(self.name))
        if isinstance(given, str) and given.startswith(ollama.PREFIX):
            return self._open_gguf(ollama.find_in_ollama(given.removeprefix(ollama.PREFIX)))
        repository, _, quantization = self.name.removeprefix("hf.co/").partition(":")
        if not isinstance(given, str) or _looks_like_a_path(repository):
            kind = "file" if path.suffix == ".gguf" else "folder"
            raise FileNotFoundError(f"there is no model {kind} {self.name!r}")
        return self._find_on_hub(repository, quantization)

    def _find_on_hub(self, name: str, quantization: str) -> Path:
        self._repository = hub = Repository(name, () if quantization else _HUB_FILES)
        has_gguf = any(file.endswith(".gguf") for file in hub.files)
        if quantization or (has_gguf and not any(f.endswith(".safetensors") for f in hub.files)):
            return self._open_gguf(hub.folder / _gguf_in(hub, quantization))
        if "config.json" in hub.files:
            # As in transformers, one file wins over an index that an earlier upload left behind.
            hub.download([INDEX] if INDEX in hub.files and SINGLE not in hub.files else [])
        elif _ADAPTER in hub.files:
            hub.download(["adapter_model.safetensors"])
        else:
            raise FileNotFoundError(f"{name} is not a folder, or a hub model with a config.json")
        return hub.folder

    def _open_gguf(self, found: Path | ollama.OllamaModel) -> Path:
        if importlib.util.find_spec("gguf") is None:
            raise ImportError("reading GGUF needs wherry's `gguf` extra: pip install gguf")
        # That package brings NumPy, which other models would carry in their budgets for nothing.
        from wherry.models.gguf.model import GgufModel, open_file

        if isinstance(found, ollama.OllamaModel):
            self.gguf = GgufModel(found.file, self.name, ollama=found)
        elif self._repository is not None:
            self.gguf = GgufModel(found, self.name, self._repository)
        else:
            self.gguf = open_file(found)
        return self.gguf.folder

    def _on_hub(self, hub: Repository) -> list[str]:
        """The files that hold the weights."""
        if self.gguf is not None:
            return [str(file.relative_to(hub.folder)) for file in self.gguf.files]
        if SINGLE in hub.files or INDEX in hub.files:
            return [SINGLE] if SINGLE in hub.files else shard_names(hub.folder)
        if any(file.endswith((".bin", ".pt", ".pth", ".ckpt")) for file in hub.files):
            raise UnsupportedModelError(
                f"{self.name} has no safetensors weights. wherry reads no other kind, "
                "since loading a pickle can run any code."
            )
        return [SINGLE]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Every stored tensor's shape and dtype, from the headers alone.

        A GGUF file's have the names and shapes of transformers, and blocks count as float32.
        """
        if self.gguf is not None:
            return self.gguf.entries
        if (hub := self._repository) is not None and hub.absent(files := self._on_hub(hub)):
            return hub.entries(files)
        with Weights(self._weights_folder) as weights:
            return weights.entries

    def packed(self, name: str) -> Packed | None:
        """Where a GGUF file has a matrix that can be used as it lies, once it is downloaded."""
        return None if self.gguf is None else self.gguf.packed(name)

    @property
    def download_bytes(self) -> int:
        """How much `download` would fetch."""
        if (hub := self._repository) is None:
            return 0
        files = self._on_hub(hub)
        total = sum(hub.files.get(file, 0) for file in files)
        absent = sum(hub.files.get(file, 0) for file in hub.absent(files))
        if self.gguf is not None or not absent:
            return absent
        return sum(entry.nbytes for entry in self.entries.values()) * absent // total

    @property
    def download_folder(self) -> Path:
        return self._weights_folder if self._repository is None else self._repository.folder

    def download(self) -> Path:
        """Fetches the weights if need be. Returns the folder of a model in safetensors."""
        if self._repository is not None:
            self._repository.download(self._on_hub(self._repository))
        return self._weights_folder

    def open(self) -> Weights | GgufWeights:
        """The weights, downloaded if need be."""
        folder = self.download()
        return Weights(folder) if self.gguf is None else self.gguf.open()


def resolve(name_or_folder: str | os.PathLike[str], weights: bool = True) -> Path:
    """The local folder of a model, downloaded if need be; without the weights if not `weights`.

    For a GGUF file or an adapter, the folder has the settings and the tokenizer alone.
    """
    source = Source(name_or_folder)
    if weights:
        source.download()
    return source.folder
