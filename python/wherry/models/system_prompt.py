"""A default system prompt, kept in the chat template, which is where every runtime looks."""

from __future__ import annotations

import re

_BEFORE = (
    "{% if not messages or messages[0]['role'] != 'system' %}"
    "{% set messages = [{'role': 'system', 'content': '"
)
# The newline lets the rest begin a line as it did. Jinja drops it.
_AFTER = "'}] + messages | list %}{% endif %}\n"
_PREAMBLE = re.compile(rf"{re.escape(_BEFORE)}((?:[^'\\]|\\.)*){re.escape(_AFTER)}")
# llama.cpp's Jinja has no escapes for code points, so other characters stay as they are.
_ESCAPES = {"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r"}


def with_default_system(template: str, text: str) -> str:
    """The template, changed so that a chat without a system message gets this one."""
    earlier = _PREAMBLE.match(template)
    rest = template[earlier.end() :] if earlier else template
    return _BEFORE + text.translate(str.maketrans(_ESCAPES)) + _AFTER + rest


def default_system(template: str) -> str | None:
    """What `with_default_system` put there."""
    found = _PREAMBLE.search(template)
    plain = {escape: character for character, escape in _ESCAPES.items()}
    return re.sub(r"\\.", lambda m: plain.get(m[0], m[0]), found[1]) if found else None
