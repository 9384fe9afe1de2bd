"""A tokenizer as GGUF metadata."""

import json
import re
from typing import Any

import gguf
from gguf import TokenType

from wherry.models.gguf.splitters import SPLITTERS
from wherry.tokenizer import Tokenizer
from wherry.tokenizer.backend import is_byte_level, steps

# llama.cpp refuses an empty list of merges. This one joins two 0xFF bytes, which UTF-8 never has.
_NO_MERGES = [["ÿ", "ÿ"]]
_BYTE = re.compile("<0x[0-9A-F]{2}>")


def _splitter(backend: Any) -> str:
    found = []
    for step in steps(backend.pre_tokenizer):
        if step["type"] == "Split" and step["behavior"] == "Isolated" and not step["invert"]:
            found.append(step["pattern"].get("Regex"))
        elif step.get("add_prefix_space") or step.get("individual_digits") is False:
            found.append(json.dumps(step))
        elif step.get("use_regex", True):
            found.append(step["type"])
    found += [step["type"] for step in steps(backend.normalizer) if step["type"] != "NFC"]
    for splitter in SPLITTERS:
        if splitter.steps == tuple(found):
            return splitter.names[0]
    raise ValueError(f"cannot export the tokenizer: llama.cpp cannot split text by {found}")


def _add_sentencepiece(
    writer: gguf.GGUFWriter, backend: Any, tokens: list[str], merges: list[list[str]]
) -> None:
    pipeline = steps(backend.normalizer) + steps(backend.pre_tokenizer)
    if other := {step["type"] for step in pipeline} - {"Prepend", "Replace", "Metaspace"}:
        raise ValueError(f"cannot export the tokenizer: llama.cpp lacks its {min(other)} step")
    # llama.cpp joins first the pair whose result has the highest score.
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
    writer.add_add_space_prefix(
        any(s["type"] == "Prepend" or s.get("prepend_scheme", "never") != "never" for s in pipeline)
    )


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Tokenizer, rows: int) -> None:
    """`rows` is the size of the embedding, which may be padded past the vocabulary."""
    backend = tokenizer.backend
    model = json.loads(backend.to_str())["model"]
    byte_level = is_byte_level(backend)
    if model["type"] != "BPE" or not (byte_level or model["byte_fallback"]):
        raise ValueError("cannot export the tokenizer: it is not a BPE tokenizer that covers bytes")
    if tokenizer.vocab_size > rows:
        raise ValueError(f"the tokenizer has {tokenizer.vocab_size} tokens, the model only {rows}")

    tokens = [f"[PAD{i}]" for i in range(rows)]
    types = [TokenType.UNUSED] * rows
    for text, i in model["vocab"].items():
        is_byte = not byte_level and _BYTE.fullmatch(text)
        tokens[i], types[i] = text, TokenType.BYTE if is_byte else TokenType.NORMAL
    for i, token in backend.get_added_tokens_decoder().items():
        tokens[i] = token.content
        types[i] = TokenType.CONTROL if token.special else TokenType.USER_DEFINED

    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    if byte_level:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitter(backend))
        writer.add_token_merges([" ".join(pair) for pair in merges or _NO_MERGES])
    else:
        _add_sentencepiece(writer, backend, tokens, merges)
    writer.add_token_list(tokens)
    writer.add_token_types(types)

    start = tokenizer.start_ids
    if len(start) > 1:
        raise ValueError("cannot export the tokenizer: it begins a text with more than one token")
    others = sorted(i for i in tokenizer.stop_ids if i != tokenizer.eos_id and 0 <= i < rows)
    turn_end = tokenizer.turn_end[1]
    for add, token_id in (
        (writer.add_bos_token_id, start[0] if start else tokenizer.bos_id),
        (writer.add_eos_token_id, tokenizer.eos_id),
        (writer.add_eot_token_id, turn_end if turn_end in others else next(iter(others), None)),
        (writer.add_unk_token_id, tokenizer.special_id("unk_token")),
        (writer.add_pad_token_id, tokenizer.special_id("pad_token")),
    ):
        if token_id is not None:
            add(token_id)
    writer.add_add_bos_token(bool(start))
    writer.add_add_eos_token(False)
    if tokenizer.template is not None:
        writer.add_chat_template(tokenizer.template)
