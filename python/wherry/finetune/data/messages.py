"""Messages, however a file spells them, in the form that transformers' templates take."""

import json
import re
from typing import Any

from wherry.finetune.options import DataError

from .layout import plain
from .values import as_json, as_list, as_text, parse, unspelled

Message = dict[str, Any]

REASONING = ("reasoning_content", "reasoning", "thinking")
"""Templates differ in which of these they read, so a message with one is given all."""

_ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "bot", "model", "ai"),
    "tool": ("tool", "function", "observation", "ipython", "tool_response", "function_response"),
}
_CALLING_ROLES = ("function_call", "tool_call")
_ROLE_OF = {alias: role for role, aliases in _ROLES.items() for alias in aliases}
_CONTENTS = ("content", "value", "text", "parts")
_SWITCHES = ("weight", "loss_weight", "loss", "training", "train", "trainable")
_PART_TYPES = re.compile(
    r"text$|^image|audio|video|^(file|tool_use|tool_result|thinking|reasoning)$"
)
_SPELLED = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""", re.IGNORECASE)


class Arguments(dict[str, Any]):
    """A call's arguments. To a template that takes them for a string, they are their JSON."""

    def __str__(self) -> str:
        return as_json(self)

    def __add__(self, text: str) -> str:
        return str(self) + text

    def __radd__(self, text: str) -> str:
        return text + str(self)


def is_trained(message: Message) -> bool:
    return bool(message["role"] == "assistant" and message.get("weight", 1) != 0)


def _call(call: Any, place: str) -> Any:
    if not isinstance(call, dict):
        return call
    call = {key: item for key, item in call.items() if item is not None}
    if not isinstance(call.get("function"), dict):
        if "name" not in call:
            return call
        given = [call[key] for key in ("arguments", "parameters", "input") if key in call]
        function = {"name": call["name"], "arguments": given[0] if given else {}}
        call = {"function": function} | ({"id": call["id"]} if "id" in call else {})
    arguments = call["function"].get("arguments") or {}
    if isinstance(arguments, str):
        try:
            value, end = parse(arguments.strip(), 0, place)
            arguments = value if end == len(arguments.strip()) else arguments
        except json.JSONDecodeError:
            pass  # A tool may take code or a query as it is.
    arguments = Arguments(arguments) if isinstance(arguments, dict) else arguments
    return {"type": "function", **call, "function": {**call["function"], "arguments": arguments}}


def _calls(value: Any, key: str, place: str) -> list[Any]:
    value = unspelled(value, key, place, "call")
    calls = [value] if isinstance(value, dict) else as_list(value, key, place)
    return [_call(call, place) for call in calls]


def _take_parts(message: Message, parts: list[Any], place: str) -> str:
    """The text of content in parts. Its reasoning and its calls go into `message`."""
    texts = []
    for given in parts:
        part = {plain(k): v for k, v in given.items()} if isinstance(given, dict) else {}
        kind = str(part.get("type") or "text")
        text = next((part[k] for k in (*_CONTENTS, *REASONING) if part.get(k) is not None), given)
        if kind == "tool_use":
            message["tool_calls"] = [*message.get("tool_calls", []), part]
        elif kind == "tool_result" and len(parts) == 1:
            message["role"] = "tool"
            texts.append(_content(message, part.get("content"), place))
        elif isinstance(text, str) and kind in REASONING:
            message[REASONING[0]] = message.get(REASONING[0], "") + text
        elif isinstance(text, str) and (kind.endswith("text") or "text" in part):
            texts.append(text)
        else:
            raise DataError(f"{place}: a message has a part that is not text, such as an image")
    return "".join(texts)


def _is_part(value: object) -> bool:
    part = {plain(str(k)): v for k, v in value.items()} if isinstance(value, dict) else {}
    return [*part] == ["text"] or bool(_PART_TYPES.search(str(part.get("type"))))


def _content(message: Message, value: Any, place: str) -> str:
    # An answer, or a tool's result, may be data; what a user says is text.
    may_be_data = message["role"] in ("assistant", "tool")
    if isinstance(value, list) and (not may_be_data or not value or any(map(_is_part, value))):
        return _take_parts(message, value, place)
    if isinstance(value, dict | list) and may_be_data:
        return as_json(value)
    return (
        _take_parts(message, [value], place)
        if _is_part(value)
        else as_text(value, "content", place)
    )


def _message(value: object, number: int, place: str) -> Message:
    if not isinstance(value, dict):
        raise DataError(f"{place}: message {number} should be an object with a role and content")
    given = {plain(str(key)): item for key, item in value.items()}
    if len(given) < len(value):
        raise DataError(f"{place}: message {number} has two keys that differ only in spelling")
    rest = {key: item for key, item in given.items() if item is not None}
    name = rest.pop("role", None) or rest.pop("from", None)
    if not isinstance(name, str):
        raise DataError(f"{place}: message {number} has no 'role' or 'from'")
    if plain(name) not in (*_ROLE_OF, *_CALLING_ROLES):
        raise DataError(
            f"{place}: message {number} has the role {name[:40]!r}; expected {', '.join(_ROLES)}"
        )
    if not given.keys() & {*_CONTENTS, "tool_calls", "function_call"}:
        raise DataError(f"{place}: message {number} has no 'content' or 'value'")
    key = next((key for key in _CONTENTS if key in rest), "content")
    content = rest.pop(key, None)
    message = {"role": _ROLE_OF.get(plain(name), "assistant"), "content": "", **rest}
    if plain(name) in _CALLING_ROLES:
        message["tool_calls"] = _calls(content, key, place)
    elif key == "parts":
        message["content"] = _take_parts(message, as_list(content, key, place), place)
    else:
        message["content"] = _content(message, content, place)
    calls = message.pop("tool_calls", None) or message.pop("function_call", None)
    if calls := _calls(calls, "tool_calls", place):
        message["tool_calls"] = calls
    if thought := next((message[key] for key in REASONING if message.get(key)), None):
        message |= dict.fromkeys(REASONING, thought)
    if any(str(message.get(key)).lower() in ("0", "0.0", "false") for key in _SWITCHES):
        message["weight"] = 0
    return message


def read_messages(value: object, key: str, place: str) -> list[Message]:
    return [_message(item, n, place) for n, item in enumerate(as_list(value, key, place), 1)]


def _is_message(value: object) -> bool:
    keys = {plain(str(key)) for key in value} if isinstance(value, dict) else set()
    role = value.get("role") or value.get("from") if isinstance(value, dict) else None
    known = role is None or plain(str(role)) in (*_ROLE_OF, *_CALLING_ROLES)
    return known and bool(keys & {"role", "from"} and keys & {*_CONTENTS, "tool_calls"})


def spells_messages(value: object) -> bool:
    """Whether a cell holds a list of messages, as a table must, in the form of text."""
    return isinstance(value, str) and bool(_SPELLED.match(value))


def turns(value: Any, role: str, key: str, place: str) -> list[Message]:
    """A prompt or an answer, given as text or as messages. An answer may be data, too."""
    items = value if isinstance(value, list) else [value]
    if any(map(_is_message, items)) or (
        isinstance(value, list) and role == "user" and all(isinstance(i, dict) for i in items)
    ):
        return read_messages(items, key, place)
    if role == "assistant" and isinstance(value, dict | list):
        return [{"role": role, "content": as_json(value)}]
    return [{"role": role, "content": as_text(value, key, place)}]


def _without_nulls(value: Any) -> Any:
    """A schema that has passed through a table has nulls for the keys of the other schemas."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = ("default", "const")
    return {key: _without_nulls(x) for key, x in value.items() if x is not None or key in kept}


def read_tools(value: object, key: str, place: str, bare: bool) -> list[Any] | None:
    """With `bare`, the format lists functions, where templates expect tools that hold one."""
    tools = [unspelled(tool, key, place, "schema") for tool in as_list(value, key, place)]
    return [
        {"type": "function", "function": tool} if bare and "function" not in tool else tool
        for tool in _without_nulls(tools)
        if tool
    ] or None
