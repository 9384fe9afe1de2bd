"""Examples for predicting the next token: documents in windows, and chats cut to the length."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wherry.finetune.options import DataError

from .dropped import Dropped
from .encoder import Encoder
from .examples import Chat, find_layout, make_example
from .layout import Layout, Names
from .messages import is_trained
from .readers.base import Document
from .store import Store
from .turns import assistant_spans
from .values import as_text

_GOOD = ("true", "good", "desirable", "chosen")
_BAD = ("false", "bad", "undesirable", "rejected")
# Enough of a text's last tokens to hold an EOS token and the blank lines after it.
_TAIL = 8


def _preference_error(names: Names, place: str) -> DataError | None:
    chosen, rejected = (
        next((key for name, key in names.spelling.items() if word in name.split("_")), None)
        for word in ("chosen", "rejected")
    )
    if not (rejected and (chosen or names.first("rejected_response", "rejected_messages"))):
        return None
    return DataError(
        f"{place}: the record has {rejected!r}, so this is preference data. Train on it with "
        "--task dpo, or learn the better answers with --prompt-column and --completion-column"
    )


class TextEncoder(Encoder):
    expected = (
        "'text', 'messages', 'conversations', 'prompt' with 'completion', or 'instruction' with "
        "'output'. Name others with --text-column, or --prompt-column and --completion-column"
    )
    _bare_pairs = False

    def layout(self, names: Names) -> Layout | None:
        layout = find_layout(names, self.options)
        verdict = names.first("label", "kto_tag")
        if layout and verdict and "text" not in layout and verdict not in layout.values():
            return {**layout, "verdict": verdict}
        return layout

    def refusal(self, place: str, names: Sequence[str]) -> DataError:
        preference = not self.options.prompt_column and _preference_error(Names(names), place)
        return preference or super().refusal(place, names)

    def review(self, names: Names, layout: Layout, place: str) -> None:
        if self.options.prompt_column or self.options.text_column:
            return
        if error := _preference_error(names, place):
            raise error
        if "text" in layout and (key := names.first("parent_id", "parent_message_id", "replies")):
            raise DataError(
                f"{place}: {key!r} shows a tree of replies. Write each conversation as a list of "
                "'messages', or train on the bare texts with --text-column"
            )
        if "text" in layout and names.first("label", "labels", "category", "class", "intent"):
            cause = (
                "table{s} of labelled texts trained as plain text; --task classify learns labels"
            )
            self.notes.add(cause, place)

    @functools.cached_property
    def _verdicts(self) -> dict[str, str]:
        """The first few labels that are neither good nor bad, each with its first place."""
        return {}

    def _is_labelled_bad(self, value: object, key: str, place: str) -> bool:
        word = str(value).strip().lower().removesuffix(".0")
        if word not in (*_GOOD, *_BAD) and len(self._verdicts) < 3:
            if not self._verdicts:
                self.notes.add("column{s} not used", f"{key!r} in {place}")
            self._verdicts.setdefault(word, place)
        return word in _BAD

    def finish(self, store: Store) -> None:
        if self._verdicts.keys() == {"0", "1"} and not self.options.prompt_column:
            raise DataError(
                f"{self._verdicts['0']}: a label of 0 may mark a bad answer, or be a class. Write "
                "true and false to leave bad answers out, or train on all of them with "
                "--prompt-column and --completion-column"
            )

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        if (key := layout.get("verdict")) and self._is_labelled_bad(record[key], key, place):
            self.notes.add("example{s} skipped because the label marks the answer as bad", place)
            return
        example = make_example(record, layout, place, self.options.system)
        if isinstance(example, Document):
            self.add_text(example, store)
            return
        own = as_text(record[key], key, place) if (key := layout.get("system")) else ""
        if own.strip() and example.messages[0]["content"] != own:
            self.notes.add("system prompt{s} not used, as the chat has its own", place)
        self._add_chat(example, store)

    def quote(self, record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
        example = make_example(record, layout, place)
        return [example.last("user") if isinstance(example, Chat) else "".join(example.pieces)]

    @functools.cached_property
    def eos(self) -> list[int]:
        ids = [] if self.tokenizer.eos_id is None else [self.tokenizer.eos_id]
        self.stop_ids.update(ids)
        return ids

    def _document_ids(self, document: Document) -> Iterator[list[int]]:
        parts = self.tokenizer.encode_stream(document.pieces)
        start = next(parts)
        tail: list[int] = []
        for ids in parts:
            if start and ids:
                # A text that was rendered from a template has its BOS token already.
                ids, start = ids if ids[: len(start)] == start else start + ids, []
            tail = (tail + ids[-_TAIL:])[-_TAIL:]
            yield self.checked(ids)
        while tail and tail[-1:] != self.eos and not self.tokenizer.decode(tail[-1:]).strip():
            tail.pop()
        if tail[-1:] != self.eos:
            yield self.checked(self.eos)

    def add_text(self, document: Document, store: Store) -> None:
        if isinstance(document.pieces, list) and not any(map(str.strip, document.pieces)):
            self.notes.add("example{s} with no text skipped", document.place)
            return
        self.note_system(None)
        if self.options.system:
            self.notes.add(
                "plain text{s} read without --system, which is for chats", document.place
            )
        # Windows share one token: the last target of one is the first input of the next.
        pending: list[int] = []
        shared, size = 0, self.length
        for ids in self._document_ids(document):
            pending += ids
            whole = max(0, len(pending) - 1) // size * size
            for first in range(0, whole, size):
                store.add(pending[first : first + size + 1], None, shared)
                shared = 1
            del pending[:whole]
            self.report(store)
        if len(pending) > 1:
            store.add(pending, None, shared)
        elif not shared:
            self.notes.add("example{s} of a single token skipped", document.place)

    @functools.cached_property
    def _control(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.tokenizer.control_tokens)) or "(?!)")

    @functools.cached_property
    def _dropped(self) -> Dropped:
        return Dropped(self.tokenizer)

    def undoubled(self, chat: Chat) -> Chat:
        """The chat without the BOS and stop tokens that it will be given anyway."""
        tokenizer, messages = self.tokenizer, [dict(message) for message in chat.messages]
        if not any(self._control.search(message["content"]) for message in messages):
            return chat
        if tokenizer.start_ids or "bos_token" in (tokenizer.template or ""):
            bos = tokenizer.settings.special.get("bos_token", "")
            messages[0]["content"] = messages[0]["content"].removeprefix(bos)
        stops = tuple(tokenizer.decode([stop]) for stop in tokenizer.stop_ids)
        for message in filter(lambda message: message["role"] == "assistant", messages):
            while stop := next(
                filter(message["content"].rstrip().endswith, filter(None, stops)), 0
            ):
                message["content"] = message["content"].rstrip().removesuffix(stop)
        if any(self._control.search(message["content"]) for message in messages):
            cause = "example{s} with the model's control tokens written in the text"
            self.notes.add(cause, chat.place)
        return dataclasses.replace(chat, messages=messages)

    def rendered(self, chat: Chat, prompt: bool = False) -> str:
        """The chat in the model's template, with a note of whatever that leaves out."""
        tokenizer = self.tokenizer
        if tokenizer.template is None:
            if self._bare_pairs:
                raise ValueError(
                    "the model has no chat template. This chat needs one, and the prompts before "
                    "it were read without: put a chat first, or use a chat model"
                )
            tokenizer.adopt_plain_template()
            cause = "template of 'User:' and 'Assistant:' lines added, since the model has none"
            self.notes.add(cause, chat.place)
        calls = any(message.get("tool_calls") for message in chat.messages)
        if calls and not any("tool_calls" in t for t in tokenizer.settings.templates.values()):
            raise ValueError("the chat has tool_calls, which the model's chat template leaves out")
        if prompt:
            text = tokenizer.render(chat.messages, prompt=True, tools=chat.tools)
        else:
            text = tokenizer.render_answered(chat.messages, tools=chat.tools)
        for lost in self._dropped(chat):
            cause = f"chat{{s}} with {lost} that the model's template leaves out"
            self.notes.add(cause, chat.place)
        self.stop_ids |= tokenizer.stop_ids
        first = chat.messages[0]
        self.note_system(first["content"] if first["role"] == "system" else None)
        return text

    def _pair(self, chat: Chat) -> tuple[list[int], NDArray[np.bool_]]:
        """With no template, the completion follows the prompt just as it will in generation."""
        self._bare_pairs = True
        self.note_system(None)
        prompt, completion = (self.beginning(m["content"]).ids for m in chat.messages)
        prompt, completion = self.tokenizer.start_ids + prompt, completion + self.eos
        return prompt + completion, np.arange(len(prompt + completion)) >= len(prompt)

    def _templated(self, chat: Chat) -> tuple[list[int], NDArray[np.bool_]]:
        text = self.rendered(chat)
        encoding = self.beginning(text)
        ids, offsets = encoding.ids, encoding.offsets
        if not ids:
            raise ValueError("the model's chat template gives no text for this chat")
        spans = assistant_spans(self.tokenizer, chat, text, offsets[-1][1])
        starts, ends = np.fromiter(itertools.chain.from_iterable(offsets), int).reshape(-1, 2).T
        trained = np.zeros(len(ids), bool)
        for first, last in spans:
            trained |= (first < ends) & (starts < last)
        if self.tokenizer.turn_end[1] is None and trained[-1] and self.eos:
            cause = "chat{s} given a final stop token, since the template writes none"
            self.notes.add(cause, chat.place)
            return ids + self.eos, np.append(trained, True)
        return ids, trained

    def _add_chat(self, chat: Chat, store: Store) -> None:
        note = self.notes.add
        answers = filter(is_trained, chat.messages)
        if not any(m["content"].strip() or m.get("tool_calls") for m in answers):
            note("example{s} with no answer skipped", chat.place)
            return
        prompts = [m["content"].strip() for m in chat.messages if m["role"] == "user"]
        if prompts and not any(prompts):
            note("example{s} with no prompt skipped", chat.place)
            return
        chat = self.undoubled(chat)
        bare = chat.pair and self.tokenizer.template is None
        ids, trained = self._pair(chat) if bare else self._templated(chat)
        if len(ids) > self.length:
            self.note_cut(chat.place)
            ids, trained = ids[: self.length], trained[: self.length]
        if trained[1:].any():
            store.add(self.checked(ids), trained)
        else:
            note("example{s} skipped because the answer starts past --length", chat.place)
