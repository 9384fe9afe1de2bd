"""Tokenizes examples into a store: documents in windows, chats cut to the length."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wherry.tokenizer import Tokenizer

from .examples import Chat, Document
from .notes import Notes
from .options import DataError
from .store import Store
from .turns import assistant_spans, is_trained

STATUS_SECONDS = 10.0
# The last tokens of a text's beginning may differ from those of the whole text.
_UNSURE_TOKENS = 64


class Encoder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        length: int,
        vocab_size: int | None,
        notes: Notes,
        status: Callable[[str], None] | None,
    ) -> None:
        self._tokenizer = tokenizer
        self._length = length
        self._vocab_size = vocab_size
        self._notes = notes
        self._control = re.compile("|".join(map(re.escape, tokenizer.control_tokens)) or "(?!)")
        self._eos = [] if tokenizer.eos_id is None else [tokenizer.eos_id]
        self._status = status
        self._next_status = time.monotonic() + STATUS_SECONDS
        self._bare_pairs = False
        self.cut = 0

    def encode(self, examples: Iterable[Document | Chat], store: Store) -> None:
        for example in examples:
            try:
                if isinstance(example, Document):
                    self._add_document(example, store)
                else:
                    self._add_chat(example, store)
                self._report(store)
            except DataError:
                raise
            except ValueError as error:
                raise DataError(f"{example.place}: {error}") from None

    def _report(self, store: Store) -> None:
        if self._status is not None and time.monotonic() >= self._next_status:
            self._status(f"reading   {store.tokens:,} tokens so far")
            self._next_status = time.monotonic() + STATUS_SECONDS

    def _checked(self, ids: list[int]) -> list[int]:
        if ids and self._vocab_size is not None and max(ids) >= self._vocab_size:
            raise ValueError(
                f"the token {self._tokenizer.decode([max(ids)])!r} has id {max(ids)}, and the "
                f"model has only {self._vocab_size} embeddings"
            )
        return ids

    def _document_ids(self, document: Document) -> Iterator[list[int]]:
        last: list[int] = []
        for ids in self._tokenizer.encode_stream(document.pieces):
            last = ids[-1:] or last
            yield self._checked(ids)
        if last != self._eos:
            yield self._checked(self._eos)

    def _add_document(self, document: Document, store: Store) -> None:
        if isinstance(document.pieces, list) and not any(map(str.strip, document.pieces)):
            self._notes.add("example{s} with no text skipped", document.place)
            return
        # Windows share one token: the last target of one is the first input of the next.
        pending: list[int] = []
        shared, size = 0, self._length
        for ids in self._document_ids(document):
            pending += ids
            whole = max(0, len(pending) - 1) // size * size
            for first in range(0, whole, size):
                store.add(pending[first : first + size + 1], None, shared)
                shared = 1
            del pending[:whole]
            self._report(store)
        if len(pending) > 1:
            store.add(pending, None, shared)
        elif not shared:
            self._notes.add("example{s} of a single token skipped", document.place)

    def _beginning(self, text: str) -> Any:
        """The encoding of enough of `text` to fill an example."""
        size = 8 * (self._length + _UNSURE_TOKENS)
        while True:
            encoding = self._tokenizer.backend.encode(text[:size])
            if size >= len(text) or len(encoding) > self._length + _UNSURE_TOKENS:
                return encoding
            size *= 4

    def _pair(self, chat: Chat) -> tuple[list[int], list[bool]]:
        """With no template, the completion follows the prompt just as it will in generation."""
        self._bare_pairs = True
        prompt, completion = (self._beginning(m["content"]).ids for m in chat.messages)
        prompt, completion = self._tokenizer.start_ids + prompt, completion + self._eos
        return prompt + completion, [False] * len(prompt) + [True] * len(completion)

    def _templated(self, chat: Chat) -> tuple[list[int], list[bool]]:
        tokenizer = self._tokenizer
        if tokenizer.template is None:
            if self._bare_pairs:
                raise ValueError(
                    "the model has no chat template. This chat needs one, and the prompts before "
                    "it were read without: put a chat first, or use a chat model"
                )
            tokenizer.adopt_plain_template()
            cause = "template of 'User:' and 'Assistant:' lines added, since the model has none"
            self._notes.add(cause, chat.place)
        calls = any(message.get("tool_calls") for message in chat.messages)
        if calls and not any("tool_calls" in t for t in tokenizer.settings.templates.values()):
            raise ValueError("the chat has tool_calls, which the model's chat template leaves out")
        text = tokenizer.render(chat.messages, tools=chat.tools)
        encoding = self._beginning(text)
        ids, offsets = encoding.ids, encoding.offsets
        if not ids:
            raise ValueError("the model's chat template gives no text for this chat")
        spans = assistant_spans(tokenizer, chat, text, offsets[-1][1])
        trained = [any(a < end and start < b for a, b in spans) for start, end in offsets]
        if tokenizer.turn_end[1] is None and trained[-1] and self._eos:
            cause = "chat{s} given a final stop token, since the template writes none"
            self._notes.add(cause, chat.place)
            return ids + self._eos, [*trained, True]
        return ids, trained

    def _add_chat(self, chat: Chat, store: Store) -> None:
        note, messages = self._notes.add, chat.messages
        answers = [m for m in messages if is_trained(m)]
        if not any(m["content"].strip() or m.get("tool_calls") for m in answers):
            note("example{s} with no answer skipped", chat.place)
            return
        prompts = [m["content"].strip() for m in messages if m["role"] == "user"]
        if prompts and not any(prompts):
            note("example{s} with no prompt skipped", chat.place)
            return
        if any(self._control.search(message["content"]) for message in messages):
            note("example{s} with the model's control tokens written in the text", chat.place)

        bare = chat.pair and self._tokenizer.template is None
        ids, trained = self._pair(chat) if bare else self._templated(chat)
        if len(ids) > self._length:
            self.cut += 1
            note(f"example{{s}} cut to --length {self._length}", chat.place)
            ids, trained = ids[: self._length], trained[: self._length]
        if any(trained[1:]):
            store.add(self._checked(ids), trained)
        else:
            note("example{s} skipped because the answer starts past --length", chat.place)
