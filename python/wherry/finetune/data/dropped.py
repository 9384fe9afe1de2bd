"""What a chat template leaves out of a chat, found by rendering it with a mark in each piece."""

from typing import Any

from wherry.tokenizer.tokenizer import MARK, Tokenizer

from .examples import Chat
from .messages import REASONING, Message

_THOUGHT_END = "</think>"
_REMEMBERED = 1024


def _marked(message: Message, causes: list[str]) -> Message:
    def mark(cause: str) -> str:
        causes.append(cause)
        return f"{MARK}{len(causes)}{MARK}"

    marked, content = dict(message), message["content"]
    if content.rpartition(_THOUGHT_END)[2].strip():
        content += mark(f"a {message['role']} turn".replace("a assistant", "an assistant"))
    if content.partition(_THOUGHT_END)[0].strip() not in ("<think>", content.strip()):
        content = content.replace(_THOUGHT_END, mark("reasoning") + _THOUGHT_END, 1)
    if message.get(REASONING[0]):
        marked |= dict.fromkeys(REASONING, mark("reasoning"))
    if calls := message.get("tool_calls"):
        marked["tool_calls"] = [
            call | {"function": call["function"] | {"name": mark("a tool call")}}
            if isinstance(call, dict) and "function" in call
            else call
            for call in calls
        ]
    return marked | {"content": content}


class Dropped:
    """A template treats chats of one structure alike, so each structure is rendered once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._render = tokenizer.render_answered
        self._known: dict[Any, list[str]] = {}

    def __call__(self, chat: Chat) -> list[str]:
        """The kinds of things in `chat` that its rendering lacks."""
        causes: list[str] = []
        marked = [_marked(message, causes) for message in chat.messages]
        key = (bool(chat.tools), *(message["role"] for message in marked), *causes)
        if key not in self._known:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            probe = self._render(marked, tools=chat.tools)
            # A template that writes a piece as JSON may escape the mark.
            probe = probe.replace(ascii(MARK)[1:-1], MARK)
            lost = [c for n, c in enumerate(causes, 1) if f"{MARK}{n}{MARK}" not in probe]
            if chat.tools and self._ignores_tools(chat):
                lost.append("tools")
            self._known[key] = list(dict.fromkeys(lost))
        return self._known[key]

    def _ignores_tools(self, chat: Chat) -> bool:
        try:
            return self._render(chat.messages) == self._render(chat.messages, tools=chat.tools)
        except ValueError:
            return False
