"""Finds a model in Ollama's store on this machine. No server is asked."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherry._io.files import MAX_JSON_BYTES, read_json, regular_size
from wherry.models.settings import UnsupportedModelError

PREFIX = "ollama:"

_NAME = re.compile(r"((?:\w[\w.:-]*/){0,2}\w[\w.-]*)(?::(\w[\w.-]*))?")
_LAYER = "application/vnd.ollama.image."
_SYSTEM_STORES = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/models", "/var/lib/ollama")


@dataclass(frozen=True)
class OllamaModel:
    file: Path
    system: str | None
    #: The Modelfile's `PARAMETER` lines.
    parameters: dict[str, Any]


def _stores() -> list[Path]:
    if chosen := os.environ.get("OLLAMA_MODELS"):
        return [Path(chosen).expanduser()]
    return [Path("~/.ollama/models").expanduser(), *map(Path, _SYSTEM_STORES)]


def _shown(manifest: Path) -> str:
    """The name as `ollama list` has it, without the usual registry, user and tag."""
    host, user, model, tag = manifest.parts[-4:]
    parts = [host, user, model] if not host.endswith(".ollama.ai") else [user, model]
    return "/".join(parts).removeprefix("library/") + ("" if tag == "latest" else f":{tag}")


def _manifest(name: str) -> Path:
    match = _NAME.fullmatch(name)
    if match is None:
        raise ValueError(f"{PREFIX}{name!r:.80} is not the name of a model, as in {PREFIX}qwen3:4b")
    wanted = match[1].removeprefix("library/") + (
        "" if match[2] in (None, "latest") else f":{match[2]}"
    )
    found = [path for store in _stores() for path in sorted(store.glob("manifests/*/*/*/*"))]
    for path in found:
        whole = f"{'/'.join(path.parts[-4:-1])}:{path.name}"
        if wanted.lower() == _shown(path).lower() or whole == f"{match[1]}:{match[2] or 'latest'}":
            return path
    listed = ", ".join(map(_shown, found[:20])) or "no model that this user may read"
    raise FileNotFoundError(
        f"Ollama has no {name}: its store has {listed}. Run `ollama pull {name}`, "
        f"or set OLLAMA_MODELS if the store is not {_stores()[0]}."
    )


def find_in_ollama(name: str) -> OllamaModel:
    manifest = _manifest(name)
    blobs: dict[str, Path] = {}
    layers = read_json(manifest).get("layers")
    for layer in layers if isinstance(layers, list) else []:
        digest = str(layer.get("digest")) if isinstance(layer, dict) else ""
        if not re.fullmatch("sha256[:-][0-9a-f]{64}", digest):
            raise ValueError(f"{manifest} is damaged: a layer has no digest")
        kind = str(layer.get("mediaType")).removeprefix(_LAYER)
        blobs.setdefault(kind, manifest.parents[4] / "blobs" / digest.replace(":", "-"))
    if "model" not in blobs:
        raise UnsupportedModelError(f"{PREFIX}{name} has no GGUF file here: is it a cloud model?")
    if "adapter" in blobs:
        raise UnsupportedModelError(
            f"{PREFIX}{name} has a GGUF adapter, which wherry does not read. "
            "Name its base, or the folder that the adapter was exported from."
        )
    for kind in blobs.keys() & {"model", "system", "params"}:
        if not blobs[kind].exists():
            raise FileNotFoundError(f"{blobs[kind]} is missing. Run `ollama pull {name}` again.")
    system = None
    if "system" in blobs:
        if regular_size(blobs["system"]) > MAX_JSON_BYTES:
            raise ValueError(f"{blobs['system']} is over the limit of {MAX_JSON_BYTES >> 20} MiB")
        system = blobs["system"].read_bytes().decode(errors="replace")
    parameters = read_json(blobs["params"]) if "params" in blobs else {}
    return OllamaModel(blobs["model"], system or None, parameters)
