"""Records of every known layout as one of two things: a document, or a chat."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .json_values import Number, parse
from .layout import Layout, plain
from .options import DataError

_ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "bot", "model", "ai"),
    "tool": ("tool", "function", "observation", "ipython"),
}
_SPELLED_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""", re.IGNORECASE)
_ROLE_OF = {alias: role for role, aliases in _ROLES.items() for alias in aliases}


@dataclasses.dataclass(frozen=True)
class Document:
    """Plain text, in pieces. Every token is trained on."""

    place: str
    pieces: Iterable[str]


@dataclasses.dataclass(frozen=True)
class Chat:
    """Messages as transformers takes them. `pair` marks a bare prompt and its completion."""

    place: str
    messages: list[dict[str, Any]]
    tools: object = None
    pair: bool = False


def _text(value: object, key: str, place: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Number):
        return value.text
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    kind = "an object" if isinstance(value, dict) else f"a {type(value).__name__}"
    raise DataError(f"{place}: {key!r} should be text, and is {kind}")


def _list(value: object, key: str, place: str) -> list[Any]:
    """A list, which a table's cell holds as JSON."""
    if isinstance(value, str) and value.strip():
        cell = value.strip()
        try:
            value, end = parse(cell, 0, place)
        except json.JSONDecodeError as error:
            raise DataError(f"{place}: {key!r} should be a JSON list ({error.msg})") from None
        if end < len(cell):
            raise DataError(f"{place}: {key!r} has more text after its JSON list")
    elif isinstance(value, str) or value is None:
        return []
    if not isinstance(value, list):
        raise DataError(f"{place}: {key!r} should be a list")
    return value


def _content(value: object, place: str) -> str:
    if not isinstance(value, list):
        return _text(value, "content", place)
    parts = [{plain(k): v for k, v in p.items()} if isinstance(p, dict) else {} for p in value]
    if not all(isinstance(part.get("text"), str) for part in parts):
        raise DataError(f"{place}: a message has a part that is not text, such as an image")
    return "".join(part["text"] for part in parts)


def _message(value: object, number: int, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DataError(f"{place}: message {number} should be an object with a role and content")
    given = {plain(key): item for key, item in value.items()}
    if len(given) < len(value):
        raise DataError(f"{place}: message {number} has two keys that differ only in spelling")
    message = {key: item for key, item in given.items() if item is not None}
    name = message.pop("role", None) or message.pop("from", None)
    if not isinstance(name, str):
        raise DataError(f"{place}: message {number} has no 'role' or 'from'")
    if plain(name) not in _ROLE_OF:
        raise DataError(
            f"{place}: message {number} has the role {name[:40]!r}; expected {', '.join(_ROLES)}"
        )
    if not given.keys() & {"content", "value", "text", "tool_calls"}:
        raise DataError(f"{place}: message {number} has no 'content' or 'value'")
    keys = (key for key in ("content", "value", "text") if key in message)
    content = _content(message.pop(next(keys, "content"), None), place)
    return {"role": _ROLE_OF[plain(name)], "content": content, **message}


def _turns(value: object, role: str, key: str, place: str) -> list[dict[str, Any]]:
    """A prompt or a completion, given as text or as messages."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return [_message(item, number, place) for number, item in enumerate(value, 1)]
    return [{"role": role, "content": _text(value, key, place)}]


def _spells_messages(value: object) -> bool:
    """Whether a cell holds a list of messages, as a table must, in the form of text."""
    return isinstance(value, str) and bool(_SPELLED_MESSAGES.match(value))


def _history(value: object, key: str, place: str) -> list[dict[str, Any]]:
    messages = []
    for pair in _list(value, key, place):
        if not isinstance(pair, list) or len(pair) != 2:
            raise DataError(f"{place}: {key!r} should be a list of [prompt, answer] pairs")
        messages += _turns(pair[0], "user", key, place) + _turns(pair[1], "assistant", key, place)
    return messages


def make_example(record: Mapping[str, Any], layout: Layout, place: str) -> Document | Chat:
    def text(key: str | None) -> str:
        return "" if key is None else _text(record[key], key, place)

    if layout.text is not None:
        return Document(place, [text(layout.text)])
    messages = []
    if layout.messages is not None:
        values = _list(record[layout.messages], layout.messages, place)
        messages = [_message(value, number, place) for number, value in enumerate(values, 1)]
    if layout.history is not None:
        messages = _history(record[layout.history], layout.history, place)
    if layout.prompt is not None and layout.completion is not None:
        prompt, completion = record[layout.prompt], record[layout.completion]
        if _spells_messages(prompt):
            prompt = _list(prompt, layout.prompt, place)
            if _spells_messages(completion):
                completion = _list(completion, layout.completion, place)
        messages += _turns(prompt, "user", layout.prompt, place)
        if text(layout.context).strip() and messages:
            parts = (messages[-1]["content"], text(layout.context))
            messages[-1]["content"] = "\n\n".join(part for part in parts if part.strip())
        messages += _turns(completion, "assistant", layout.completion, place)
    if text(layout.system).strip() and not (messages and messages[0]["role"] == "system"):
        messages.insert(0, {"role": "system", "content": text(layout.system)})
    tools = None if layout.tools is None else _list(record[layout.tools], layout.tools, place)
    bare = layout.messages is None and layout.system is None and layout.history is None
    pair = bare and [m["role"] for m in messages] == ["user", "assistant"]
    return Chat(place, messages, tools or None, pair)
