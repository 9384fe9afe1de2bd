"""Embeddings: a text should lie nearer to its positive than to the other texts of its batch.

The loss is sentence-transformers' `MultipleNegativesRankingLoss`.
"""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

import wherry
import wherry.nn.functional as F
from wherry import Tensor, distributed
from wherry.finetune.data import IGNORE, DataError, Dataset, TreeBatch, WholeTextEncoder
from wherry.finetune.data.layout import Layout, Names, layout_of, plain
from wherry.finetune.data.store import Store
from wherry.finetune.data.values import as_text
from wherry.finetune.data.whole_texts import TEXTS, other_columns
from wherry.finetune.tasks.base import Results, Task, tree_of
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
# Texts' own similarities are within this of each other, however their batches were padded.
_TIE = 1e-5
_BLOCK = 512


def _texts(value: object, key: str, place: str) -> list[str]:
    texts = (as_text(item, key, place) for item in (value if isinstance(value, list) else [value]))
    return [text for text in texts if text.strip()]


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
        if (grade := names.first(*_GRADES)) and "positive" != plain(layout["positive"]):
            if not self.options.prompt_column:
                raise DataError(
                    f"{place}: {grade!r} suggests that only some of these pairs belong together. "
                    "Keep those alone, or learn it with --task classify; if all do, name the "
                    "columns with --prompt-column and --completion-column"
                )

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        anchors, positives, *others = (_texts(record[key], key, place) for key in layout.values())
        negatives = [text for texts in others for text in texts]
        if not (anchors and positives):
            self.notes.add("example{s} that lack a text skipped", place)
            return
        if len(anchors) > 1 or len(positives) > 1 or len(negatives) > MAX_NEGATIVES:
            cause = f"example{{s}} cut to one anchor, one positive and {MAX_NEGATIVES} negatives"
            self.notes.add(cause, place)
        texts = [anchors[0], positives[0], *negatives[:MAX_NEGATIVES]]
        store.add_group([self.sequence(place, text) for text in texts])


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


def _blocks(file: IO[bytes], width: int) -> Iterator[Tensor]:
    for start in itertools.count(step=4 * width * _BLOCK):
        file.seek(start)
        if not (data := bytearray(file.read(4 * width * _BLOCK))):
            return
        yield wherry.from_numpy(np.frombuffer(data, np.float32).reshape(-1, width))


class Embed(Task):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    batch = 64
    epochs: float = 2
    encoder = Pairs
    asking = Singles
    head = "embed"
    score = "mrr"
    #: The most texts that an example has.
    _group = 2

    def learning_rate(self, config: ModelConfig) -> float:
        rate = 1e-4 * (384 / max(128, config.width)) ** 2
        return float(f"{rate * (5 if self.options.lora else 1):.1e}")

    def usual_length(self, source: Source) -> int:
        return with_head(source.config, source.folder, "embed", None).head.max_length or self.length

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        self._group = max(dataset.train.store.group, dataset.held_out.store.group)
        if self.training and self._group == 2 and self.options.batch == 1:
            raise ValueError(
                "--task embed takes a pair's negatives from the rest of its batch, so --batch must "
                "be at least 2. --accumulate adds none."
            )

    def inputs(self, part: TreeBatch) -> tuple[Tree, Tensor, Tensor]:
        last, present = part.last_tokens(self._group)
        shaped = present.reshape(self._group, -1).astype(np.float32)
        return tree_of(part), wherry.from_numpy(last), wherry.from_numpy(shaped)

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        return self.evaluate(model, tree, *inputs)[0]

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        last, present = inputs
        own = model.head(model.pooled(tree, last)).float().reshape(*present.shape, -1)
        if self._group == 1:
            return wherry.zeros(()), own
        vectors, (rank, world) = F.normalize(own, dim=-1), self.place
        if world > 1:
            vectors, present = (_of_all_ranks(x, rank, world) for x in (vectors, present))
        absent = (present[1:].flatten() - 1) * 1e4
        with wherry.autocast("cpu", enabled=False):
            similarities = F.linear(SCALE * vectors[0], vectors[1:].flatten(0, 1), absent)
        rows = wherry.arange(present.shape[1]).masked_fill(present[0] == 0, IGNORE)
        loss = F.cross_entropy(similarities, rows, ignore_index=IGNORE, reduction="sum")
        # Each rank has the whole loss, and the gradient of its own texts. The loop adds up both.
        return loss - loss.detach() * (1 - 1 / world), own

    def answers(self, part: TreeBatch, outputs: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
        for number, vector in zip(part.numbers, outputs[0][0]):
            if number >= 0:
                yield {"embedding": [float(f"{value:.7g}") for value in vector.tolist()]}

    def metrics(self, results: Results) -> dict[str, float]:
        """Each anchor ranks the positives and negatives of all the examples, not of its batch."""
        with (
            tempfile.TemporaryFile() as anchors,
            tempfile.TemporaryFile() as positives,
            tempfile.TemporaryFile() as negatives,
        ):
            numbers: list[int] = []
            for part, (vectors,) in results:
                present = part.last_tokens(self._group)[1].reshape(self._group, -1)
                units, width = F.normalize(vectors, dim=-1).numpy(), vectors.shape[-1]
                for file, texts in ((anchors, 0), (positives, 1), (negatives, slice(2, None))):
                    file.write(units[texts][present[texts]].tobytes())
                numbers += part.numbers[present[0]].tolist()
            # The plans' memory may fill the budget.
            wherry.memory.trim()
            places: list[int] = []
            for asked, wanted in zip(_blocks(anchors, width), _blocks(positives, width)):
                own = (asked * wanted).sum(1, keepdim=True) + _TIE
                others = itertools.chain(_blocks(positives, width), _blocks(negatives, width))
                ahead = sum((F.linear(asked, block) > own).sum(1) for block in others)
                places += (wherry.ones(len(own), dtype=wherry.int64) + ahead).tolist()
        self.mistakes.clear()
        for number, place in zip(numbers, places):
            if place > 1:
                self.add_mistake(number, "its positive first", f"its positive in place {place:,}")
        return {
            "recall_at_1": places.count(1) / len(places),
            "mrr": sum(1 / place for place in places) / len(places),
        }


TASK = Embed
