"""Records as prompts for a model to answer. An answer that a record already has is left out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .encoder import Encoder
from .examples import prompt_layout, read_prompt
from .layout import Layout, Names, layout_of
from .store import Store, Tokens
from .text_encoder import TextEncoder
from .whole_texts import TEXTS


class PromptEncoder(TextEncoder):
    expected = "'prompt', 'messages' or 'text'. Name another with --text-column"
    next_token = False

    refusal = Encoder.refusal

    def layout(self, names: Names) -> Layout | None:
        if self.options.text_column:
            return layout_of({"prompt": names.first(self.options.text_column)})
        found = prompt_layout(names, self.options)
        if found or self.options.prompt_column:
            return found
        return layout_of({"prompt": names.first(*TEXTS)}, system=names.first("system"))

    def review(self, names: Names, layout: Layout, place: str) -> None:
        return

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        chat = read_prompt(record, layout, place, self.options.system)
        messages = chat.messages
        if messages and messages[-1]["role"] == "assistant":
            messages = messages[:-1]
        if not any(m["content"].strip() for m in messages if m["role"] != "system"):
            self.notes.add("row{s} with no prompt left without an answer", place)
            return
        chat, tokenizer = self.undoubled(replace(chat, messages=messages)), self.tokenizer
        if len(messages) == 1 and tokenizer.template is None:
            ids = tokenizer.start_ids + self.beginning(chat.messages[0]["content"]).ids
        else:
            ids = self.beginning(self.rendered(chat, prompt=True)).ids
        if len(ids) >= self.length:
            cause = f"row{{s}} left without an answer, as the prompt fills {self.length:,} tokens"
            self.notes.add(cause, place)
        else:
            store.add_group([Tokens(self.checked(ids))])
