"""Finds the assistant's turns in a rendered chat, for any template.

Searching for an answer's text would fail: templates trim it or drop its reasoning, and the same
words may occur earlier. So the chat is rendered again with a mark in place of one answer. What
comes before and after the mark is the template's; what differs is the assistant's.
"""

import os

from wherry.tokenizer.tokenizer import MARK, Tokenizer

from .examples import Chat
from .messages import is_trained


def _span(tokenizer: Tokenizer, chat: Chat, index: int, text: str) -> tuple[int, int]:
    messages, tools = chat.messages, chat.tools
    marked = [*messages[:index], {"role": "assistant", "content": MARK}, *messages[index + 1 :]]
    before, found, after = tokenizer.render_answered(marked, tools=tools).partition(MARK)
    if not found:
        raise ValueError(f"the model's chat template leaves out message {index + 1}")
    if not text.startswith(before):
        before = os.path.commonprefix([text, before])  # noqa: RUF071
    start = len(before)

    # The model writes all that follows the generation prompt, such as Qwen3's empty <think> block.
    if index > 0:
        prompt = tokenizer.render(messages[:index], prompt=True, tools=tools)
        shorter = len(prompt) < start and text.startswith(prompt)
        # Where a template has no generation prompt, what follows is the turn's header.
        if shorter and (
            text[len(prompt) : start].isspace()
            or prompt != tokenizer.render(messages[:index], tools=tools)
        ):
            start = len(prompt)

    if text.endswith(after):
        closing = tokenizer.turn_end[0]
        return start, len(text) - len(after) + len(closing) * after.startswith(closing)
    # A turn that calls a tool may end in another way than one that answers.
    upto = tokenizer.render(messages[: index + 1], tools=tools).rstrip()
    if not text.startswith(upto):
        raise ValueError(f"cannot tell where the model's chat template ends message {index + 1}")
    return start, len(upto)


def assistant_spans(
    tokenizer: Tokenizer, chat: Chat, text: str, limit: int
) -> list[tuple[int, int]]:
    """The ranges of `text` to train on, stop tokens included, as far as position `limit`."""
    spans: list[tuple[int, int]] = []
    for index, message in enumerate(chat.messages):
        if spans and spans[-1][1] >= limit:
            break
        if is_trained(message):
            spans.append(_span(tokenizer, chat, index, text))
    return spans
