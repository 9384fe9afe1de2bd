"""Finds a model in Ollama's store on this machine. No server is asked."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wherry._io.files import MAX_JSON_BYTES, read_json, regular_size
from wherry.models.settings import UnsupportedModelError

PREFIX = "ollama:"

_NAME = re.compile(r"((?:\w[\w.:-]*/){0,2}\w[\w.-]*)(?::(\w[\w.-]*))?")
_LAYER = "application/vnd.ollama.image."
_SYSTEM_STORES = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/models", "/var/lib/ollama")
# Some of Ollama's files have no chat template. A mark in its Go template, or the name of its
# renderer, then says which format is meant: what stands before a role, after it, and after a turn.
_CHAT_FORMATS = {
    "gemma4": ("<|turn>", "\\n", "<turn|>\\n", {"assistant": "model"}),
    "<start_of_turn>": (
        "<start_of_turn>",
        "\\n",
        "<end_of_turn>\\n",
        {"assistant": "model", "system": "user"},
    ),
    "<|im_start|>": ("<|im_start|>", "\\n", "<|im_end|>\\n", {}),
    "<|start_header_id|>": ("<|start_header_id|>", "<|end_header_id|>\\n\\n", "<|eot_id|>", {}),
}
_CHAT_FORMATS |= dict.fromkeys(("qwen3", "lfm2"), _CHAT_FORMATS["<|im_start|>"])


@dataclass(frozen=True)
class OllamaModel:
    file: Path
    system: str | None = None
    #: The Modelfile's `PARAMETER` lines.
    parameters: dict[str, Any] = field(default_factory=dict)
    #: In Jinja, for a file that has none.
    template: str | None = None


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


def _blobs(manifest: Path) -> dict[str, Path]:
    """The model's files, by their kind."""
    listed, blobs = read_json(manifest), {}
    layers = listed.get("layers")
    if isinstance(layers, list) and isinstance(listed.get("config"), dict):
        layers.append(listed["config"] | {"mediaType": "config"})
    for layer in reversed(layers) if isinstance(layers, list) else []:
        digest = str(layer.get("digest")) if isinstance(layer, dict) else ""
        if not re.fullmatch("sha256[:-][0-9a-f]{64}", digest):
            raise ValueError(f"{manifest} is damaged: a layer has no digest")
        kind = str(layer.get("mediaType")).removeprefix(_LAYER)
        blobs[kind] = manifest.parents[4] / "blobs" / digest.replace(":", "-")
    return blobs


def _text(blob: Path | None) -> str:
    if blob is not None and regular_size(blob) > MAX_JSON_BYTES:
        raise ValueError(f"{blob} is over the limit of {MAX_JSON_BYTES >> 20} MiB")
    return "" if blob is None else blob.read_bytes().decode(errors="replace")


def _chat_template(described: str) -> str | None:
    for mark, (before, between, after, roles) in _CHAT_FORMATS.items():
        if mark in described:
            return (
                f"{{% set roles = {roles} %}}{{% for m in messages %}}"
                f"{{{{ '{before}' + roles.get(m.role, m.role) + '{between}' }}}}"
                f"{{{{ m.content + '{after}' }}}}{{% endfor %}}{{% if add_generation_prompt %}}"
                f"{{{{ '{before}{roles.get('assistant', 'assistant')}{between}' }}}}{{% endif %}}"
            )
    return None


def find_in_ollama(name: str) -> OllamaModel:
    blobs = _blobs(_manifest(name))
    if "model" not in blobs:
        raise UnsupportedModelError(f"{PREFIX}{name} has no GGUF file here: is it a cloud model?")
    if "adapter" in blobs:
        raise UnsupportedModelError(
            f"{PREFIX}{name} has a GGUF adapter, which wherry does not read. "
            "Name its base, or the folder that the adapter was exported from."
        )
    for kind in blobs.keys() & {"model", "system", "params", "template"}:
        if not blobs[kind].exists():
            raise FileNotFoundError(f"{blobs[kind]} is missing. Run `ollama pull {name}` again.")
    parameters = read_json(blobs["params"]) if "params" in blobs else {}
    config = read_json(blobs["config"]) if "config" in blobs and blobs["config"].exists() else {}
    template = _chat_template(str(config.get("renderer") or _text(blobs.get("template"))))
    return OllamaModel(blobs["model"], _text(blobs.get("system")) or None, parameters, template)
