"""Builds the `tokenizers` pipeline of a folder.

transformers takes only the vocabulary and merges from tokenizer.json when the folder names one of
its own classes, and supplies that class's way of splitting text. The fine-tuned model will be run
there, so the same is done here.
"""

import json
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import decoders, pre_tokenizers, processors

from .settings import Files, Settings, read_json

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def steps(component: Any) -> list[dict[str, Any]]:
    """A normalizer, pre-tokenizer or decoder as a flat list of its JSON descriptions."""

    def flatten(state: dict[str, Any]) -> list[dict[str, Any]]:
        if state["type"] != "Sequence":
            return [state]
        parts = next(value for value in state.values() if isinstance(value, list))
        return [step for part in parts for step in flatten(part)]

    return [] if component is None else flatten(json.loads(component.__getstate__()))


def is_byte_level(backend: Any) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps(backend.pre_tokenizer))


def load_backend(files: Files, settings: Settings) -> tuple[Any, list[int], Any]:
    """The pipeline without its post-processor; the ids that begin a plain text; and that."""
    try:
        backend = _read(files)
        backend.no_padding()
        backend.no_truncation()
        is_bpe = isinstance(backend.model, tokenizers.models.BPE)
        if is_bpe:
            backend.model.dropout = None
        if settings.rules.adjust is not None:
            settings.rules.adjust(backend, settings.config, is_bpe and is_byte_level(backend))
        _add_tokens(backend, files, settings)
        probe = backend.encode("a")
    except Exception as error:  # The library raises plain Exception.
        raise ValueError(f"cannot load the tokenizer: {error}") from None
    added = probe.sequence_ids
    start = probe.ids[: added.index(0)] if 0 in added else []
    if "tokenizer.json" not in files and settings.config.get("add_bos_token"):
        start = [backend.token_to_id(settings.special["bos_token"])]
    # Post-processors also trim offsets, which must be exact to cut text and to find turns.
    wrapper, backend.post_processor = backend.post_processor, processors.Sequence([])
    return backend, start, backend.post_processor if wrapper is None else wrapper


def _read(files: Files) -> Any:
    source = files.get("tokenizer.json")
    if isinstance(source, str):
        return tokenizers.Tokenizer.from_str(source)
    if isinstance(source, Path):
        try:
            return tokenizers.Tokenizer.from_file(str(source))
        except Exception as error:
            raise ValueError(f"{source}: {error}") from None
    model = tokenizers.models.BPE.from_file(str(files["vocab.json"]), str(files["merges.txt"]))
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return backend


def _add_tokens(backend: Any, files: Files, settings: Settings) -> None:
    """Add the tokens that the other files list and tokenizer.json lacks."""
    listed: dict[int, dict[str, Any]]
    listed = {i: {"content": text} for text, i in read_json(files, "added_tokens.json").items()}
    listed |= {int(i): t for i, t in (settings.config.get("added_tokens_decoder") or {}).items()}
    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    missing = [token for _, token in sorted(listed.items()) if token["content"] not in known]
    known |= {token["content"] for token in missing}
    missing += [
        {"content": text, "special": True, "normalized": False}
        for text in dict.fromkeys(settings.special.values())
        if text not in known and backend.token_to_id(text) is not None
    ]
    if missing:
        backend.add_tokens(
            [
                tokenizers.AddedToken(t["content"], **{k: t[k] for k in _FLAGS if k in t})
                for t in missing
            ]
        )
