"""Where a model comes from: a folder, the hub, or the built-in `tiny`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from wherry._io.tensor_file import Entry, parse_entry
from wherry.models.families import read_config
from wherry.models.folder import SMALL_FILES
from wherry.models.settings import UnsupportedModelError
from wherry.models.tiny import tiny_folder
from wherry.models.weights import INDEX, Weights, shard_names

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def _hub_error(name: str, action: str, kind: str, detail: str) -> Exception:
    if kind == "gated":
        return PermissionError(
            f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, "
            f"then {_LOG_IN}."
        )
    if kind in ("no_model", "forbidden"):
        return FileNotFoundError(
            f"{name} is not a folder, and the hub has no such model or denies access to it. "
            f"Check the name; for a private or gated model, {_LOG_IN}."
        )
    if kind == "no_file" and action == "describe":
        return FileNotFoundError(f"{name} is not a folder, or a hub model with a config.json")
    if kind == "no_file":
        return UnsupportedModelError(
            f"{name} has no safetensors weights. wherry reads no other kind, "
            "since loading a pickle can run any code."
        )
    if kind == "offline":
        return ConnectionError(
            f"cannot reach the Hugging Face hub, and {name} is neither a folder nor in its cache. "
            "Check the network (and HF_HUB_OFFLINE), or use the model `tiny`, which needs none."
        )
    return OSError(f"cannot download {name}: {detail}")


def _ask_hub(action: str, name: str, **arguments: object) -> dict[str, Any]:
    request = json.dumps({"action": action, "name": name, **arguments})
    command = [sys.executable, str(Path(__file__).with_name("hub_worker.py")), request]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise OSError(f"cannot download {name}: the download ended with status {done.returncode}")
    reply: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    if "error" in reply:
        raise _hub_error(name, action, reply["error"], reply["detail"])
    return reply


def _looks_like_a_path(name: str) -> bool:
    return not name or name.startswith((".", "/", "~")) or name.count("/") > 1 or name[-1] == "/"


class Source:
    """A model's files. Opening one fetches and checks everything but the weights."""

    def __init__(self, name_or_folder: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name_or_folder)
        self.on_hub = False
        path = Path(self.name).expanduser()
        if name_or_folder == "tiny" and not (path / "config.json").exists():
            self.folder = tiny_folder()
        elif self.name and path.is_dir():
            self.folder = path.resolve()
            self.name = str(self.folder)
        elif self.name and path.exists():
            raise NotADirectoryError(f"{path} is a file. Name the folder that holds config.json.")
        elif not isinstance(name_or_folder, str) or _looks_like_a_path(self.name):
            raise FileNotFoundError(f"there is no model folder {self.name!r}")
        else:
            reply = _ask_hub("describe", self.name, patterns=[*SMALL_FILES, INDEX])
            self.folder = Path(reply["folder"])
            self.on_hub = True
        self.config = read_config(self.folder)

    def _absent(self) -> list[str]:
        names = shard_names(self.folder) if self.on_hub else []
        return [name for name in names if not (self.folder / name).exists()]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Every stored tensor's shape and dtype, from the headers alone."""
        if not self._absent():
            with Weights(self.folder) as weights:
                return weights.entries
        files = shard_names(self.folder)
        header = _ask_hub("headers", self.name, revision=self.folder.name, files=files)["header"]
        return {key: parse_entry(item, f"{self.name}: {key!r}") for key, item in header.items()}

    @property
    def download_bytes(self) -> int:
        """How much `download` would fetch, taking shards to be of one size."""
        total = sum(entry.nbytes for entry in self.entries.values())
        return total * len(self._absent()) // len(shard_names(self.folder))

    def download(self) -> Path:
        """The folder, with its weights in it."""
        if files := self._absent():
            _ask_hub("download", self.name, revision=self.folder.name, files=files)
        return self.folder


def resolve(name_or_folder: str | os.PathLike[str], weights: bool = True) -> Path:
    """The local folder of a model, downloaded if need be; without the weights if not `weights`."""
    source = Source(name_or_folder)
    return source.download() if weights else source.folder
