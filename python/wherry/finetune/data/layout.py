"""Which of a record's keys, or a table's columns, hold what."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from .options import DataError, DataOptions

_CHATS = ("messages", "conversations", "conversation")
_PROMPTS = ("prompt", "instruction", "question", "user", "input")
_COMPLETIONS = ("completion", "output", "response", "answer", "assistant")
_CONTEXTS = ("input", "context")
_SYSTEMS = ("system", "system_prompt")


def plain(name: str) -> str:
    """A key, column name or role with its case, spacing and invisible marks evened out."""
    return re.sub(r"[\s_-]+", "_", re.sub("[\ufeff\u200b]", "", name).strip().casefold())


@dataclasses.dataclass(frozen=True)
class Layout:
    """The keys of a record, spelled as the file spells them."""

    text: str | None = None
    messages: str | None = None
    prompt: str | None = None
    context: str | None = None
    completion: str | None = None
    system: str | None = None
    history: str | None = None
    tools: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for name in vars(self).values() if name is not None))


def find_layout(names: Sequence[str], options: DataOptions) -> Layout | None:
    """The layout that the flags name, or else the richest known one that `names` fit."""
    spelling = {plain(name): name for name in reversed(names)}

    def first(*wanted: str) -> str | None:
        found = (name if name in names else spelling.get(plain(name)) for name in wanted)
        return next((name for name in found if name is not None), None)

    if options.text_column is not None:
        text = first(options.text_column)
        return None if text is None else Layout(text=text)
    system = first(options.system_column) if options.system_column else first(*_SYSTEMS)
    if options.system_column and system is None:
        return None
    if options.prompt_column is not None and options.completion_column is not None:
        prompt, completion = first(options.prompt_column), first(options.completion_column)
        if prompt is None or completion is None:
            return None
        return Layout(prompt=prompt, completion=completion, system=system)
    if messages := first(*_CHATS):
        return Layout(messages=messages, system=system, tools=first("tools"))
    prompt, completion = first(*_PROMPTS), first(*_COMPLETIONS)
    if prompt and completion:
        context = first(*(name for name in _CONTEXTS if name != plain(prompt)))
        return Layout(None, None, prompt, context, completion, system, first("history"))
    # Beside "prompt" or "completion", "text" could be either the other half or the whole.
    if (text := first("text")) and not first("prompt", "instruction", "completion"):
        return Layout(text=text)
    return None


def no_layout(place: str, names: Iterable[str], options: DataOptions) -> DataError:
    shown = [repr(name[:30]) for name in names if name]
    found = ", ".join(shown[:12] + ["..."] * (len(shown) > 12)) or "none"
    flags = (
        options.text_column,
        options.prompt_column,
        options.completion_column,
        options.system_column,
    )
    if any(flags):
        wanted = " and ".join(repr(flag) for flag in flags if flag)
        return DataError(f"{place}: expected the columns or keys {wanted}, and found {found}")
    return DataError(
        f"{place}: cannot tell what to train on from the columns or keys {found}. Expected "
        "'text', 'messages', 'conversations', 'prompt' with 'completion', or 'instruction' with "
        "'output'. Name others with --text-column, or --prompt-column and --completion-column"
    )
