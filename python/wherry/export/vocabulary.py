"""A tokenizer as GGUF metadata."""

import json
import re
from typing import Any

import gguf
from gguf import TokenType

from wherry.export.chat import for_llama_cpp
from wherry.models.gguf.splitters import NEVER_STRIPPED, SPLITTERS, STRIPPING_NAMES
from wherry.tokenizer import Tokenizer
from wherry.tokenizer.backend import is_byte_level, steps

# llama.cpp refuses an empty list of merges. This one joins two 0xFF bytes, which UTF-8 never has.
_NO_MERGES = [["ÿ", "ÿ"]]
_ISOLATING = (("Isolated", False), ("Removed", True))
_BYTE = re.compile("<0x[0-9A-F]{2}>")


def _splitter(backend: Any, model: dict[str, Any]) -> str:
    found = []
    for step in steps(backend.pre_tokenizer):
        # Removing all but the matches is the same, for patterns that leave nothing unmatched.
        isolates = (step.get("behavior"), step.get("invert")) in _ISOLATING
        if step["type"] == "Split" and isolates:
            found.append(step["pattern"].get("Regex"))
        elif step.get("add_prefix_space") or step.get("individual_digits") is False:
            found.append(json.dumps(step))
        elif step.get("use_regex", True):
            found.append(step["type"])
    found += [step["type"] for step in steps(backend.normalizer) if step["type"] != "NFC"]
    fitting = [splitter for splitter in SPLITTERS if splitter.steps == tuple(found)]
    if not fitting:
        raise ValueError(f"cannot export the tokenizer: llama.cpp cannot split text by {found}")
    if fitting[1:] and not model.get("ignore_merges"):
        added = backend.get_added_tokens_decoder()
        words = (word for word, i in model["vocab"].items() if i not in added)
        whole = all(len(backend.model.tokenize(word)) == 1 for word in words)
        fitting = [splitter for splitter in fitting if splitter.whole_words == whole]
    return fitting[0].names[0]


def _space_prefix(backend: Any) -> bool:
    """Whether a SentencePiece tokenizer puts a space before a text."""
    pipeline = steps(backend.normalizer) + steps(backend.pre_tokenizer)
    # Gemma's splits at spaces, after it has replaced them all.
    kinds = {step["type"] for step in pipeline if step.get("pattern") != {"String": " "}}
    if other := kinds - {"Prepend", "Replace", "Metaspace"}:
        raise ValueError(f"cannot export the tokenizer: llama.cpp lacks its {min(other)} step")
    return "Prepend" in kinds or any(s.get("prepend_scheme", "never") != "never" for s in pipeline)


def _tokens(backend: Any, model: dict[str, Any], rows: int) -> tuple[list[str], list[int]]:
    """Added tokens with no row in the embedding, such as a spare pad token, are left out."""
    added = backend.get_added_tokens_decoder()
    if any(i >= rows and i not in added for i in model["vocab"].values()):
        raise ValueError(f"the tokenizer has {len(model['vocab'])} tokens, the model only {rows}")
    tokens = [f"[PAD{i}]" for i in range(rows)]
    types = [TokenType.UNUSED] * rows
    for text, i in model["vocab"].items():
        if i < rows:
            is_byte = model["byte_fallback"] and _BYTE.fullmatch(text)
            tokens[i], types[i] = text, TokenType.BYTE if is_byte else TokenType.NORMAL
    for i, token in added.items():
        if i < rows and types[i] != TokenType.BYTE:
            tokens[i] = token.content
            types[i] = TokenType.CONTROL if token.special else TokenType.USER_DEFINED
    return tokens, [*types]


def _add_special_ids(writer: gguf.GGUFWriter, tokenizer: Tokenizer, rows: int) -> None:
    start, turn_end = tokenizer.start_ids, tokenizer.turn_end[1]
    if len(start) > 1:
        raise ValueError("cannot export the tokenizer: it begins a text with more than one token")
    for needed in (*start, turn_end):
        if needed is not None and needed >= rows:
            raise ValueError(
                f"cannot export the model: its prompts use {tokenizer.decode([needed])!r}, which "
                f"is token {needed}, and its embedding has only {rows} rows"
            )
    # llama.cpp has three places for stop tokens. The one that ends an answer must be among them.
    ordered = dict.fromkeys([tokenizer.eos_id, turn_end, *sorted(tokenizer.stop_ids)])
    stops = [i for i in ordered if i is not None and 0 <= i < rows]
    adders = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for add, token_id in (
        *zip(adders, stops, strict=False),
        (writer.add_bos_token_id, start[0] if start else tokenizer.bos_id),
        (writer.add_unk_token_id, tokenizer.special_id("unk_token")),
        (writer.add_pad_token_id, tokenizer.special_id("pad_token")),
    ):
        if token_id is not None and token_id < rows:
            add(token_id)
    # Ollama reads this list.
    writer.add_array("tokenizer.ggml.eos_token_ids", stops)
    writer.add_add_bos_token(bool(start))
    writer.add_add_eos_token(False)


def model_name(tokenizer: Tokenizer, name: str) -> str:
    """`name`, changed if need be, since llama.cpp picks a rule for tokenizing by it."""
    added = {t.content: t.rstrip for t in tokenizer.backend.get_added_tokens_decoder().values()}
    # It fails to load a model so named that lacks one of these tokens.
    strips = any(added.values()) and {*NEVER_STRIPPED, "</s>"} <= added.keys()
    name = re.sub(f"(?i){'|'.join(STRIPPING_NAMES)}", "Phi 3", name)
    return f"{name} ({STRIPPING_NAMES[0]})" if strips else name


def add_vocabulary(
    writer: gguf.GGUFWriter, tokenizer: Tokenizer, rows: int, own_model: str | None = None
) -> None:
    """`rows` is the size of the embedding, which may be padded past the vocabulary.

    `own_model` is llama.cpp's name for a family's own BPE over SentencePiece's tokens.
    """
    backend = tokenizer.backend
    model = json.loads(backend.to_str())["model"]
    byte_level = is_byte_level(backend)
    if model["type"] != "BPE" or not (byte_level or model["byte_fallback"]):
        raise ValueError("cannot export the tokenizer: it is not a BPE tokenizer that covers bytes")
    tokens, types = _tokens(backend, model, rows)
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    if byte_level:
        kind = "gpt2"
        writer.add_tokenizer_pre(_splitter(backend, model))
    else:
        writer.add_add_space_prefix(prefix := _space_prefix(backend))
        kind = "llama" if prefix or not tokenizer.start_ids else own_model or "llama"
    writer.add_tokenizer_model(kind)
    if kind == "llama":
        # llama.cpp joins first the pair whose result has the highest score.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_pre("default")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
    else:
        writer.add_token_merges([" ".join(pair) for pair in merges or _NO_MERGES])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    _add_special_ids(writer, tokenizer, rows)
    templates = {n: for_llama_cpp(t, tokenizer) for n, t in tokenizer.settings.templates.items()}
    if templates:
        writer.add_chat_template([{"name": n, "template": t} for n, t in templates.items()])
