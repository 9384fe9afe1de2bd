"""Records of every known layout as one of two things: a document, or a chat."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from wherry.finetune.options import DataError, DataOptions

from .layout import Layout, Names, layout_of, plain
from .messages import Message, read_messages, read_tools, spells_messages, turns
from .readers.base import Document
from .values import as_list, as_text, unspelled

CHATS = ("messages", "conversations", "conversation")
PROMPTS = ("prompt", "instruction", "question", "user", "input")
_COMPLETIONS = ("completion", "output", "response", "answer", "assistant", "answers")


@dataclasses.dataclass(frozen=True)
class Chat:
    """Messages as transformers takes them. `pair` marks a bare prompt and its completion."""

    place: str
    messages: list[Message]
    tools: object = None
    pair: bool = False

    def last(self, role: str) -> str:
        return next((m["content"] for m in reversed(self.messages) if m["role"] == role), "")


def prompt_layout(names: Names, options: DataOptions) -> Layout | None:
    """The keys of all that comes before an answer."""
    system = names.named(options.system_column, "system", "system_prompt")
    if options.system_column and not system:
        return None
    tools = names.first("tools", "functions")
    if options.prompt_column:
        return layout_of({"prompt": names.first(options.prompt_column)}, system=system, tools=tools)
    if messages := names.first(*CHATS):
        return layout_of({"messages": messages}, system=system, tools=tools)
    prompt = names.first(*PROMPTS)
    context = names.first(*(name for name in ("input", "context") if name != plain(prompt or "")))
    history = names.first("history")
    return layout_of(
        {"prompt": prompt}, context=context, system=system, history=history, tools=tools
    )


def find_layout(names: Names, options: DataOptions) -> Layout | None:
    """The layout that the flags name, or else the richest known one that `names` fit."""
    if options.text_column:
        return layout_of({"text": names.first(options.text_column)})
    before = prompt_layout(names, options)
    if before and "messages" in before:
        return before
    if before and (completion := names.named(options.completion_column, *_COMPLETIONS)):
        return {**before, "completion": completion}
    if options.prompt_column or (options.system_column and not names.first(options.system_column)):
        return None
    # Beside "prompt" or "completion", "text" could be either the other half or the whole.
    if names.first("prompt", "instruction", "completion"):
        return None
    return layout_of({"text": names.first("text")})


def _history(value: object, key: str, place: str) -> list[Message]:
    messages = []
    for pair in as_list(value, key, place):
        if isinstance(pair, dict):
            messages += read_messages([pair], key, place)
        elif isinstance(pair, list) and len(pair) == 2:
            messages += turns(pair[0], "user", key, place) + turns(pair[1], "assistant", key, place)
        else:
            raise DataError(f"{place}: {key!r} should be a list of [prompt, answer] pairs")
    return messages


def read_prompt(record: Mapping[str, Any], layout: Layout, place: str, system: str | None) -> Chat:
    """All of a record but its completion. `system` serves where the record has no system prompt."""

    def text(part: str) -> str:
        return as_text(record[layout[part]], layout[part], place) if part in layout else ""

    messages = []
    if key := layout.get("messages"):
        messages = read_messages(record[key], key, place)
    if key := layout.get("history"):
        messages = _history(record[key], key, place)
    if key := layout.get("prompt"):
        value = as_list(record[key], key, place) if spells_messages(record[key]) else record[key]
        # The assistant's turns inside a prompt are context, not answers to learn.
        unlearned = {"assistant": {"weight": 0}}
        messages += [m | unlearned.get(m["role"], {}) for m in turns(value, "user", key, place)]
        if text("context").strip() and messages:
            parts = (messages[-1]["content"], text("context"))
            messages[-1]["content"] = "\n\n".join(part for part in parts if part.strip())
    system = text("system") if text("system").strip() else system
    if system and not (messages and messages[0]["role"] == "system"):
        messages.insert(0, {"role": "system", "content": system})
    tools = None
    if key := layout.get("tools"):
        bare = plain(key) == "functions" or plain(layout.get("messages", "")) in CHATS[1:]
        # Beside a bare prompt, a column of that name may hold anything.
        if "messages" in layout or not isinstance(record[key], str) or "{" in record[key]:
            tools = read_tools(record[key], key, place, bare)
    pair = not layout.keys() & {"messages", "system", "history"} and not tools
    return Chat(place, messages, tools, pair)


def _first_answer(value: Any, key: str, place: str) -> Any:
    """SQuAD and its like list several right answers, each perhaps with where it starts."""
    if isinstance(value, str) and value.startswith(("{'", '{"', "[{", "['", '["', "[]")):
        value = unspelled(value, key, place)
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = value["text"]
    if isinstance(value, list):
        value = value[0] if value else None
    return value["text"] if isinstance(value, dict) and "text" in value else value


def with_answer(prompt: Chat, value: Any, key: str, spelled: bool) -> Chat:
    """`prompt` and what follows it. With `spelled`, a list of messages may come as text."""
    place, before = prompt.place, prompt.messages
    if plain(key) == "answers" or (isinstance(value, dict) and "answer_start" in value):
        value = _first_answer(value, key, place)
    if spelled and spells_messages(value):
        value = as_list(value, key, place)
    answer = turns(value, "assistant", key, place)
    # Some files give the whole conversation again, with the answer at its end.
    said, asked = ([(m["role"], m["content"]) for m in part] for part in (answer, before))
    skip = int(bool(asked) and asked[0][0] == "system" and said[0][0] != "system")
    if asked[skip:] and said[: len(asked) - skip] == asked[skip:]:
        answer = answer[len(asked) - skip :]
    messages = [*before, *answer]
    pair = prompt.pair and [m["role"] for m in messages] == ["user", "assistant"]
    return Chat(place, messages, prompt.tools, pair)


def make_example(
    record: Mapping[str, Any], layout: Layout, place: str, system: str | None = None
) -> Document | Chat:
    if key := layout.get("text"):
        return Document(place, [as_text(record[key], key, place)])
    chat = read_prompt(record, layout, place, system)
    if key := layout.get("completion"):
        return with_answer(chat, record[key], key, spells_messages(record[layout["prompt"]]))
    return chat
