"""Direct preference optimization (arXiv 2305.18290), on TRL's forms of data and with its tokens."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry.finetune.data import IGNORE, Dataset, Encoder, Split, TextEncoder, TreeBatch
from wherry.finetune.data.examples import Chat, prompt_layout, read_prompt, with_answer
from wherry.finetune.data.layout import Layout, Names, layout_of
from wherry.finetune.data.messages import spells_messages
from wherry.finetune.data.store import Store, Tokens
from wherry.finetune.data.values import as_list, as_text
from wherry.finetune.options import DataError, Options
from wherry.finetune.tasks.base import Mistake, Quote, Results, Task, tree_of
from wherry.models import LanguageModel, ModelConfig, Tree
from wherry.tokenizer import Tokenizer

BETA = 0.1

_ANSWERS = ("chosen", "rejected")
# A margin of log-probability that is only rounding, as all are before the first step.
_TIE = 1e-4


def _common(*sequences: Any) -> int:
    return len(os.path.commonprefix(sequences))  # noqa: RUF071


def _is_blank(answer: object) -> bool:
    last = answer[-1] if isinstance(answer, list) and answer else answer
    if isinstance(last, dict) and "content" in last and not last.get("tool_calls"):
        last = last["content"]
    return last is None or last == [] or not str(last).strip()


class Preferences(TextEncoder):
    expected = "'chosen' and 'rejected', as texts or as lists of messages, and usually 'prompt'"

    add_text = Encoder.add_text
    refusal = Encoder.refusal

    def layout(self, names: Names) -> Layout | None:
        flag = self.options.completion_column
        chosen = names.named(flag, "chosen", "chosen_response", "response_chosen", "response")
        rejected = names.first("rejected", "rejected_response", "response_rejected")
        answers = layout_of({"chosen": chosen, "rejected": rejected})
        # Beside a prompt, 'messages' repeats the chosen conversation.
        alone = Names([name for name in names.given if name != names.first("messages")])
        prompt = prompt_layout(alone, self.options) or prompt_layout(names, self.options)
        if self.options.prompt_column and not prompt:
            return None
        beside = layout_of({}, system=names.named(self.options.system_column, "system"))
        return answers and {**(prompt or beside or {}), **answers}

    def review(self, names: Names, layout: Layout, place: str) -> None:
        return

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        answers = {key: record[key] for key in (layout[part] for part in _ANSWERS)}
        answers = {k: as_list(v, k, place) if spells_messages(v) else v for k, v in answers.items()}
        if any(map(_is_blank, answers.values())):
            self.notes.add("example{s} that lack an answer skipped", place)
            return
        prompt = read_prompt(record, layout, place, self.options.system)
        if prompt.messages and not any(m["content"].strip() for m in prompt.messages):
            self.notes.add("example{s} with no prompt skipped", place)
            return
        asked = record.get(layout.get("prompt", ""), "")
        is_text = not any(isinstance(x, list | dict) for x in (asked, *answers.values()))
        if is_text and prompt.pair and not spells_messages(asked) and not self.options.system:
            texts = self._plain(prompt, [as_text(v, key, place) for key, v in answers.items()])
        else:
            texts = self._chats(prompt, answers)
        start, *both = texts
        given = max(1, min(_common(start, ids) for ids in both))
        if both[0][: self.length] == both[1][: self.length]:
            within = "" if both[0] == both[1] else " within --length"
            self.notes.add(f"example{{s}} skipped because the answers are the same{within}", place)
            return
        if max(map(len, both)) > self.length:
            self.note_cut(place)
        both = [self.checked(ids[: self.length]) for ids in both]
        if min(map(len, both)) <= given:
            self.notes.add("example{s} skipped because an answer starts past --length", place)
            return
        store.add_group([Tokens(ids, np.arange(len(ids)) >= given) for ids in both])

    def quote(self, record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
        prompt = read_prompt(record, layout, place, None)
        chats = [with_answer(prompt, record[layout[part]], part, True) for part in _ANSWERS]
        return [chats[0].last("user"), *(chat.last("assistant") for chat in chats)]

    def _plain(self, prompt: Chat, answers: list[str]) -> list[list[int]]:
        """The ids of the prompt, and of the prompt with each answer."""
        self.note_system(None)
        if self.tokenizer.template is not None:
            cause = "pair{s} of plain texts read without the chat template; --system would apply it"
            self.notes.add(cause, prompt.place)
        if prompt.messages:
            start = prompt.messages[0]["content"]
            texts = [start + answer for answer in answers]
        else:
            start, texts = answers[0][: _common(*answers)].removesuffix(" "), answers
        eos = self.tokenizer.decode(self.eos)
        begin = self.tokenizer.start_ids
        encoded = (
            self.beginning(t).ids for t in (start, *(t.removesuffix(eos) + eos for t in texts))
        )
        return [ids if ids[: len(begin)] == begin else begin + ids for ids in encoded]

    def _chats(self, prompt: Chat, answers: dict[str, Any]) -> list[list[int]]:
        chats = [self.undoubled(with_answer(prompt, v, key, False)) for key, v in answers.items()]
        first, second = (chat.messages for chat in chats)
        shared = next((i for i, (a, b) in enumerate(zip(first, second)) if a != b), len(first) - 1)
        if not any(message["role"] == "user" for message in first[:shared]):
            raise DataError(f"{prompt.place}: the two answers have no prompt in common")
        texts = [self.rendered(chat) for chat in chats]
        start = self.tokenizer.render(first[:shared], prompt=True, tools=prompt.tools)
        return [self.beginning(text).ids for text in (start, *texts)]


class Dpo(Task):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    epochs: float = 2
    length = 1024
    encoder = Preferences
    score = "accuracy"
    needs_base = True

    def __init__(self, options: Options) -> None:
        # With dropout, the model would differ from its reference before it has learned anything.
        super().__init__(replace(options, dropout=options.dropout or 0.0))

    def learning_rate(self, config: ModelConfig) -> float:
        return float(f"{(0.05 if self.options.lora else 0.005) / max(64, config.width):.1e}")

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        store = dataset.held_out.store
        # One entry more serves the -1 of a row with no example.
        self.state = {"reference": wherry.full((store.first + len(store) + 1,), 0.0)}

    def start(self, dataset: Dataset, run: Callable[[Split], Results]) -> None:
        """Keeps how much likelier the base model finds each chosen answer than the rejected one."""
        reference = self.state["reference"].numpy()
        for split in filter(len, (dataset.train, dataset.held_out)):
            for part, (leads,) in run(split):
                real = part.numbers >= 0
                reference[part.numbers[real]] = leads.numpy()[real]

    def inputs(self, part: TreeBatch) -> tuple[Tree, *tuple[Tensor, ...]]:
        reference = self.state["reference"].numpy()[part.numbers]
        present = (part.numbers >= 0).astype(np.float32)
        arrays = (part.index, part.targets, part.sequences, reference, present)
        return tree_of(part), *map(wherry.from_numpy, arrays)

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        return self.evaluate(model, tree, *inputs)[0]

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        index, targets, sequences, reference, present = inputs
        logits = model.head(model.hidden_at(tree, index))
        surprise = F.cross_entropy(logits, targets, ignore_index=IGNORE, reduction="none").float()
        chosen, rejected = wherry.zeros(2 * len(present)).index_add(0, sequences, surprise).chunk(2)
        leads = rejected - chosen
        beta = BETA if self.options.beta is None else self.options.beta
        return -(F.logsigmoid(beta * (leads - reference)) * present).sum(), leads.detach()

    def metrics(self, results: Results) -> dict[str, float]:
        """A pair is ranked rightly if its chosen answer has gained more over the base model."""
        reference, right, likelier, count = self.state["reference"].numpy(), 0.0, 0, 0
        self.mistakes.clear()
        for part, (leads,) in results:
            for number, lead in zip(part.numbers.tolist(), leads.tolist()):
                if number >= 0:
                    margin = lead - float(reference[number]) * self.has_base
                    right += 0.5 if abs(margin) < _TIE else margin > 0
                    likelier, count = likelier + (lead > 0), count + 1
                    if margin <= -_TIE:
                        self.add_mistake(Mistake(number, Quote(number, 1), Quote(number, 2)))
        return {"accuracy": right / count, "chosen_is_likelier": likelier / count}


TASK = Dpo
