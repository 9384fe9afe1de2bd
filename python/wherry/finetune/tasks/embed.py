"""Embeddings: a text should lie nearer to its positive than to the other texts of its batch.

The loss is sentence-transformers' `MultipleNegativesRankingLoss`.
"""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wherry
import wherry.nn.functional as F
from wherry import Tensor, distributed
from wherry.finetune.data import IGNORE, DataError, Dataset, TreeBatch, WholeTextEncoder
from wherry.finetune.data.layout import Layout, Names, layout_of, plain
from wherry.finetune.data.store import Store
from wherry.finetune.data.values import as_text
from wherry.finetune.data.whole_texts import TEXTS, other_columns
from wherry.finetune.options import PathArgument
from wherry.finetune.tasks.base import Mistake, Quote, Results, Task
from wherry.models import LanguageModel, ModelConfig, Tree
from wherry.models.heads import with_head
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

SCALE = 20.0
MAX_NEGATIVES = 15

_ANCHORS = ("anchor", "query", "question", "sentence1", "text1", "text_a", "question1", "prompt")
_POSITIVES = (
    *("positive", "pos", "passage", "document", "answer", "context", "sentence2", "text2"),
    *("text_b", "question2", "completion", "response"),
)
_NEGATIVE = re.compile(r"(hard_)?neg(ative)?s?(_?\d+)?")
_GRADES = ("label", "score", "similarity", "is_duplicate")
# No op can be cut between the texts of one row. So a large batch is dealt into rows of about this
# many tokens, which the planner can compute one at a time, and again for their gradients.
_ROW_TOKENS = 2048
_BLOCK = 512
_ROUNDING = 1e-6


def _texts(record: Mapping[str, Any], layout: Layout, place: str) -> list[list[str]]:
    """The anchors, the positives and the negatives."""

    def cell(key: str) -> list[str]:
        items = record[key] if isinstance(record[key], list) else [record[key]]
        return [text for item in items if (text := as_text(item, key, place)).strip()]

    anchors, positives, *others = map(cell, layout.values())
    return [anchors, positives, [text for texts in others for text in texts]]


class Pairs(WholeTextEncoder):
    expected = (
        "'anchor' or 'query', with 'positive', and perhaps 'negative'. Name others with "
        "--prompt-column and --completion-column"
    )

    def layout(self, names: Names) -> Layout | None:
        anchor = names.named(self.options.prompt_column, *_ANCHORS)
        positive = names.named(self.options.completion_column, *_POSITIVES)
        negatives = [name for name in names.given if _NEGATIVE.fullmatch(plain(name))]
        return layout_of(
            {"anchor": anchor, "positive": positive},
            **{f"negative {number}": name for number, name in enumerate(negatives)},
        )

    def review(self, names: Names, layout: Layout, place: str) -> None:
        stated = self.options.prompt_column or plain(layout["positive"]) == "positive"
        if not stated and (grade := names.first(*_GRADES)):
            raise DataError(
                f"{place}: {grade!r} suggests that only some of these pairs belong together. "
                "Keep those alone, or learn it with --task classify; if all do, name the "
                "columns with --prompt-column and --completion-column"
            )

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        anchors, positives, negatives = _texts(record, layout, place)
        if not (anchors and positives):
            self.notes.add("example{s} that lack a text skipped", place)
            return
        if len(anchors) > 1 or len(positives) > 1 or len(negatives) > MAX_NEGATIVES:
            cause = f"example{{s}} cut to one anchor, one positive and {MAX_NEGATIVES} negatives"
            self.notes.add(cause, place)
        texts = [anchors[0], positives[0], *negatives[:MAX_NEGATIVES]]
        store.add_group([self.sequence(place, text) for text in texts])

    def quote(self, record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
        anchors, positives, negatives = _texts(record, layout, place)
        return [anchors[0], positives[0], *negatives]


class Singles(WholeTextEncoder):
    expected = "'text' or 'query'. Name another with --text-column"

    def layout(self, names: Names) -> Layout | None:
        flag = self.options.text_column or self.options.prompt_column
        return layout_of(
            {"text": Names(other_columns(names)).named(flag, "text", *_ANCHORS, *TEXTS)}
        )

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        if (text := as_text(record[layout["text"]], layout["text"], place)).strip():
            store.add_group([self.sequence(place, text)])
        else:
            self.notes.add("example{s} with no text skipped", place)


def _of_all_ranks(own: Tensor, rank: int, world: int) -> Tensor:
    """[sequences, world x rows, ...], in which only this rank's rows have a gradient."""
    parts = [own.detach() if other == rank else wherry.zeros_like(own) for other in range(world)]
    whole = wherry.stack(parts)
    distributed.all_reduce(whole)
    return wherry.cat([own if other == rank else whole[other] for other in range(world)], 1)


class _Vectors:
    """Unit vectors in a scratch file, since a large file's would not fit the budget."""

    def __init__(self, folder: PathArgument | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._width = 0

    def add(self, vector: NDArray[np.float32]) -> None:
        self._file.write(vector.tobytes())
        self._width = len(vector)

    def blocks(self) -> Iterator[tuple[int, Tensor]]:
        """Each with the number of its first vector."""
        self._file.seek(0)
        for first in itertools.count(step=_BLOCK):
            if not (data := bytearray(self._file.read(4 * self._width * _BLOCK))):
                return
            yield first, wherry.from_numpy(np.frombuffer(data, np.float32).reshape(-1, self._width))

    def close(self) -> None:
        self._file.close()


def _ranked(
    anchors: _Vectors, positives: _Vectors, texts: _Vectors, wanted: list[int]
) -> Iterator[tuple[int, int]]:
    """For each anchor, its positive's place among `texts`, and the nearest of the others."""
    for (start, asked), (_, positive) in zip(anchors.blocks(), positives.blocks()):
        own = (asked * positive).sum(1, keepdim=True)
        numbers = wherry.tensor(wanted[start : start + len(asked)]).unsqueeze(1)
        places, nearest = wherry.ones(len(asked), dtype=wherry.int64), numbers[:, 0]
        highest = wherry.full((len(asked),), -2.0)
        for first, block in texts.blocks():
            is_own = numbers == wherry.arange(first, first + len(block))
            others = F.linear(asked, block).masked_fill(is_own, -2.0)
            # A tie counts against the model, or one that gives every text one vector would win.
            places += (others >= own - _ROUNDING).sum(1)
            high, where = others.max(1)
            nearest = wherry.where(high > highest, where + first, nearest)
            highest = wherry.maximum(high, highest)
        yield from zip(places.tolist(), nearest.tolist())


class Embed(Task):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    batch = 64
    epochs: float = 2
    encoder = Pairs
    asking = Singles
    head = "embed"
    score = "mrr"
    compares_examples = True
    #: The most texts that an example has, and the most tokens that a text has.
    _group, _longest = 2, 0

    def learning_rate(self, config: ModelConfig) -> float:
        rate = 1e-4 * (384 / max(128, config.width)) ** 2
        return float(f"{rate * (5 if self.options.lora else 1):.1e}")

    def usual_length(self, source: Source) -> int:
        return with_head(source.config, source.folder, "embed", None).head.max_length or self.length

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        stores = (dataset.train.store, dataset.held_out.store)
        self._group = max(store.group for store in stores)
        self._longest = max(min(store.longest, store.length) for store in stores)
        if self.training and self._group == 2 and self.options.batch == 1:
            raise ValueError(
                "--task embed takes a pair's negatives from the rest of its batch, so --batch must "
                "be at least 2. --accumulate adds none."
            )
        self.lengthen(dataset, steps=50, most_epochs=10)

    def inputs(self, part: TreeBatch) -> tuple[Tree, Tensor, Tensor, Tensor]:
        # A row has room to spare for the longest text, which should be a small share of it.
        count = max(1, part.shape.size // max(_ROW_TOKENS, 8 * self._longest))
        rows, last, order = part.dealt(self._group, count, self._longest)
        present = part.last_tokens(self._group)[1].reshape(self._group, -1).astype(np.float32)
        tree = Tree(*map(wherry.from_numpy, rows))
        return tree, wherry.from_numpy(last), wherry.from_numpy(order), wherry.from_numpy(present)

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        return self.evaluate(model, tree, *inputs)[0]

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        last, order, present = inputs
        rows = (Tree(*row) for row in zip(tree.tokens, tree.positions, tree.ends))
        pooled = wherry.cat([model.pooled(row, ends) for row, ends in zip(rows, last)])
        own = model.head(pooled.index_select(0, order)).float().reshape(*present.shape, -1)
        if self._group == 1:
            return wherry.zeros(()), own
        vectors, (rank, world) = F.normalize(own, dim=-1), self.place
        if world > 1:
            vectors, present = (_of_all_ranks(x, rank, world) for x in (vectors, present))
        absent = (present[1:].flatten() - 1) * 1e4
        with wherry.autocast("cpu", enabled=False):
            similarities = F.linear(SCALE * vectors[0], vectors[1:].flatten(0, 1), absent)
        targets = wherry.arange(present.shape[1]).masked_fill(present[0] == 0, IGNORE)
        loss = F.cross_entropy(similarities, targets, ignore_index=IGNORE, reduction="sum")
        # Each rank has the whole loss, and the gradient of its own texts. The loop adds up both.
        return loss - loss.detach() * (1 - 1 / world), own

    def answers(self, part: TreeBatch, outputs: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
        for number, vector in zip(part.numbers, outputs[0][0]):
            if number >= 0:
                yield {"embedding": [float(f"{value:.7g}") for value in vector.tolist()]}

    def metrics(self, results: Results) -> dict[str, float]:
        """Each anchor ranks the distinct positives and negatives of all the examples."""
        with ExitStack() as stack:
            files = [stack.enter_context(closing(_Vectors(self.options.offload))) for _ in range(3)]
            anchors, positives, texts = files
            numbers, wanted = [], []
            quotes: list[Quote] = []
            known: dict[int, int] = {}
            for part, (vectors,) in results:
                units = F.normalize(vectors, dim=-1).flatten(0, 1).numpy()
                for slot, tokens in part.texts(self._group):
                    kind, row = divmod(slot, len(part.numbers))
                    if kind == 0:
                        anchors.add(units[slot])
                        numbers.append(int(part.numbers[row]))
                        continue
                    text = known.setdefault(hash(tokens.tobytes()), len(known))
                    if text == len(quotes):
                        texts.add(units[slot])
                        quotes.append(Quote(int(part.numbers[row]), kind))
                    if kind == 1:
                        positives.add(units[slot])
                        wanted.append(text)
            # The plans' memory may fill the budget.
            wherry.memory.trim()
            self.mistakes.clear()
            first, reciprocals = 0, 0.0
            for number, (place, nearest) in zip(
                numbers, _ranked(anchors, positives, texts, wanted)
            ):
                first, reciprocals = first + (place == 1), reciprocals + 1 / place
                if place > 1:
                    self.add_mistake(Mistake(number, Quote(number, 1), quotes[nearest]))
        return {"recall_at_1": first / len(numbers), "mrr": reciprocals / len(numbers)}


TASK = Embed
