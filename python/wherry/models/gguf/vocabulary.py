"""From a GGUF file's vocabulary to the tokenizer files of a model folder.

They give the tokens that llama.cpp gives, since that is where such a model runs.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gguf import TokenType

from wherry.models.gguf.file import Array
from wherry.models.gguf.splitters import BYTE_LEVEL, DIGITS, SPLITTERS, strips_after_control
from wherry.models.settings import Settings
from wherry.models.system_prompt import with_default_system

_ADDED = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)
_NAMED = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
_SPACE = "▁"
# No token of a released model comes near it, and finding merges is quadratic in it.
_MAX_PIECE = 256


def _list(header: Settings, key: str, kind: type, count: int | None = None) -> list[Any] | Array:
    value = header.get(key)
    first = next(iter(value), None) if isinstance(value, list | Array) else None
    if type(first) is not kind or count not in (None, len(value)):
        header.invalid(key, f"a list of {kind.__name__}" + (f", {count:,} long" if count else ""))
    listed: list[Any] | Array = value
    return listed


def _byte_level(header: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    names = {name: splitter for splitter in SPLITTERS for name in splitter.names}
    splitter = names[header.choice("tokenizer.ggml.pre", "default", names)]
    to_bytes = {"type": BYTE_LEVEL, "add_prefix_space": False, "trim_offsets": False}
    steps: list[dict[str, Any]] = [
        {"type": DIGITS, "individual_digits": True}
        if step == DIGITS
        else {"type": "Split", "pattern": {"Regex": step}, "behavior": "Isolated", "invert": False}
        for step in splitter.steps
        if step != BYTE_LEVEL
    ]
    steps.append(to_bytes | {"use_regex": BYTE_LEVEL in splitter.steps})
    pipeline = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "decoder": to_bytes}
    return pipeline, {"ignore_merges": splitter.whole_words}


def _sentencepiece(prefix: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """A normalizer acts on each stretch between control tokens, as llama.cpp's prefix does."""
    before = [{"type": "Prepend", "prepend": _SPACE}] * prefix
    before += [{"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}]  # type: ignore[dict-item]
    after: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        *[{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * prefix,
    ]
    pipeline = {
        "normalizer": {"type": "Sequence", "normalizers": before},
        "decoder": {"type": "Sequence", "decoders": after},
    }
    return pipeline, {"byte_fallback": True, "fuse_unk": True}


def _merges_by_score(vocabulary: dict[str, int], scores: list[float]) -> Iterator[str]:
    """SentencePiece joins any two tokens that make a third: the best first, then the leftmost."""
    pieces = [text for text in vocabulary if len(text) <= _MAX_PIECE and " " not in text]
    pieces.sort(key=lambda text: -scores[vocabulary[text]])
    for _, tied in itertools.groupby(pieces, lambda text: scores[vocabulary[text]]):
        splits = [
            (-cut, f"{text[:cut]} {text[cut:]}")
            for text in tied
            for cut in range(1, len(text))
            if text[:cut] in vocabulary and text[cut:] in vocabulary
        ]
        splits.sort(key=lambda split: split[0])
        yield from (merge for _, merge in splits)


def _usable(merges: Iterable[str], vocabulary: dict[str, int]) -> Iterator[str]:
    """llama.cpp takes a merge of what is no token, and the `tokenizers` library does not."""
    for merge in merges:
        left, _, right = merge.partition(" ")
        if left in vocabulary and right in vocabulary and left + right in vocabulary:
            yield merge


def _write_tokenizer(path: Path, rest: dict[str, Any], merges: Iterator[str]) -> None:
    """`rest` ends with its model. The merges join it in batches, since they may be a million."""
    with path.open("w") as file:
        file.write(json.dumps(rest)[:-2])
        file.write(', "merges": [')
        separator = ""
        while batch := list(itertools.islice(merges, 4096)):
            file.write(separator + json.dumps(batch)[1:-1])
            separator = ", "
        file.write("]}}")


def _templates(header: Settings, bos: str | None, system: str | None) -> list[dict[str, str]]:
    found = []
    for key, text in header.values.items():
        if f"{key}.".startswith("tokenizer.chat_template.") and isinstance(text, str) and text:
            # llama.cpp and Ollama begin a chat with the BOS token, whatever the template says.
            if bos and "bos_token" not in text and bos not in text:
                text = "{{ bos_token }}" + text
            text = text if system is None else with_default_system(text, system)
            found.append({"name": key[24:] or "default", "template": text})
    return found


def write_tokenizer_files(
    header: Settings, folder: Path, rows: int, system: str | None
) -> dict[str, Any]:
    """Returns the ids of the special tokens, as generation_config.json has them.

    Ollama's files list tokens for images past the embedding's `rows`. Those are left out.
    """
    model = header.choice("tokenizer.ggml.model", "", ("gpt2", "llama", "gemma4"))
    tokens = list(_list(header, "tokenizer.ggml.tokens", str))
    header.defaults(**{"tokenizer.ggml.token_type": [int(TokenType.NORMAL)] * len(tokens)})
    types = list(_list(header, "tokenizer.ggml.token_type", int, len(tokens)))
    vocabulary = {text: i for i, text in enumerate(tokens[:rows])}

    count = min(rows, len(tokens))
    usual = {"bos": 1, "eos": 2, "unknown": 0} if model == "llama" else {}
    ids = {}
    for name in (*_NAMED.values(), "eot", "eom"):
        header.defaults(**{f"tokenizer.ggml.{name}_token_id": usual.get(name)})
        if (found := header.token(f"tokenizer.ggml.{name}_token_id", count)) is not None:
            ids[name] = found
    special = {key: tokens[ids[name]] for key, name in _NAMED.items() if name in ids}

    if model == "gpt2":
        pipeline, options = _byte_level(header)
    else:
        prefix = header.flag("tokenizer.ggml.add_space_prefix", model == "llama")
        pipeline, options = _sentencepiece(prefix)
        options["unk_token"] = special.get("unk_token")
    if model == "llama":
        header.defaults(**{"tokenizer.ggml.scores": [0.0] * len(tokens)})
        scores = list(_list(header, "tokenizer.ggml.scores", float, len(tokens)))
        merges = _merges_by_score(vocabulary, scores)
    else:
        merges = _usable(_list(header, "tokenizer.ggml.merges", str), vocabulary)

    usually = model != "gpt2" or options["ignore_merges"]
    starts = model == "gemma4" or header.flag("tokenizer.ggml.add_bos_token", usually)
    bos = special.get("bos_token") if starts else None
    if bos is not None:
        start = {"SpecialToken": {"id": bos, "type_id": 0}}
        first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
        pipeline["post_processor"] = {
            "type": "TemplateProcessing",
            "single": [start, first],
            "pair": [start, first, start, second],
            "special_tokens": {bos: {"id": bos, "ids": [ids["bos"]], "tokens": [bos]}},
        }
    name = str(header.get("general.name", ""))
    added = [
        {"id": i, "content": text, "special": kind != TokenType.USER_DEFINED}
        | dict.fromkeys(("single_word", "lstrip", "normalized"), False)
        | {"rstrip": strips_after_control(name, text)}
        for i, (text, kind) in enumerate(zip(tokens, types, strict=True))
        if kind in _ADDED and text and vocabulary.get(text) == i
    ]
    rest = {"version": "1.0", "added_tokens": added, **pipeline}
    rest["model"] = {"type": "BPE", **options, "vocab": vocabulary}
    _write_tokenizer(folder / "tokenizer.json", rest, merges)

    config: dict[str, Any] = {"tokenizer_class": "PreTrainedTokenizerFast", **special}
    templates = _templates(header, bos, system)
    if any(template["name"] == "default" for template in templates):
        config["chat_template"] = templates if templates[1:] else templates[0]["template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1))

    more = header.get("tokenizer.ggml.eos_token_ids", [])
    stops = [ids.get(name) for name in ("eos", "eot", "eom")] + (more if type(more) is list else [])
    return {
        "bos_token_id": ids.get("bos"),
        "eos_token_id": [i for i in dict.fromkeys(stops) if type(i) is int and 0 <= i < count],
        "pad_token_id": ids.get("padding"),
    }
