"""A repository on the Hugging Face hub, at one commit."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wherry._io.tensor_file import Entry, parse_entry

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def _error(name: str, kind: str, reply: dict[str, Any]) -> Exception:
    problem, file = reply["error"], reply["file"]
    if problem == "gated":
        page = f"datasets/{name}" if kind == "dataset" else name
        return PermissionError(
            f"{name} is a gated {kind}. Accept its terms at https://huggingface.co/{page}, "
            f"then {_LOG_IN}."
        )
    if problem == "offline":
        lacking = f"{file} of {name} is not" if file else f"{name} is neither a folder nor"
        other = ", or use the model `tiny`, which needs none" if kind == "model" else ""
        return ConnectionError(
            f"cannot reach the Hugging Face hub, and {lacking} in its cache. "
            f"Check the network (and HF_HUB_OFFLINE){other}."
        )
    if problem == "denied" and not file:
        return FileNotFoundError(
            f"{name} is not a folder, and the hub has no such {kind} or denies access to it. "
            f"Check the name; for a private or gated {kind}, {_LOG_IN}."
        )
    what = f"{file} of {name}" if file else name
    return OSError(f"cannot download {what}: {reply['detail']}. What arrived is kept; try again.")


class Repository:
    """Opening one lists its files, and fetches those that match `patterns`, or raises."""

    def __init__(self, name: str, patterns: Iterable[str] = (), kind: str = "model") -> None:
        self.name, self.kind = name, kind
        reply = self._ask("describe", patterns=[*patterns], kind=kind)
        self.folder = Path(reply["folder"])
        #: The size of each file, by its path in the repository.
        self.files: dict[str, int] = reply["files"]

    def absent(self, files: Iterable[str]) -> list[str]:
        return [file for file in files if not (self.folder / file).exists()]

    def download(self, files: Iterable[str]) -> None:
        if absent := self.absent(files):
            self._ask("download", revision=self.folder.name, files=absent, kind=self.kind)

    def entries(self, files: list[str]) -> dict[str, Entry]:
        """The tensors of safetensors files, from their headers alone."""
        header = self._ask("headers", revision=self.folder.name, files=files)["header"]
        return {key: parse_entry(item, f"{self.name}: {key!r}") for key, item in header.items()}

    def fetch_part(self, file: str, start: int, end: int, to: Path) -> bool:
        """Writes these bytes of a file to `to`. False if the server gives only whole files."""
        where = {"revision": self.folder.name, "file": file, "start": start, "end": end}
        return bool(self._ask("part", to=str(to), **where)["whole"])

    def _ask(self, action: str, **arguments: object) -> dict[str, Any]:
        request = json.dumps({"action": action, "name": self.name, **arguments})
        # -P keeps the worker's folder, which has a `gguf` and a `settings`, off its path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("hub_worker.py")), request]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
        )
        if done.returncode:
            raise OSError(
                f"cannot download {self.name}: the download ended with status {done.returncode}"
            )
        reply: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        if "error" in reply:
            raise _error(self.name, self.kind, reply)
        return reply
