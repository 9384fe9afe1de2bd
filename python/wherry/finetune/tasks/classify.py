"""Classification: the label of a text, or of a pair of texts."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

import wherry
import wherry.nn.functional as F
from wherry import Tensor
from wherry.finetune.data import IGNORE, DataError, Dataset, TreeBatch, WholeTextEncoder
from wherry.finetune.data.layout import Layout, Names, layout_of, listed, plain
from wherry.finetune.data.readers.base import Coded
from wherry.finetune.data.store import Store
from wherry.finetune.data.values import as_text
from wherry.finetune.data.whole_texts import TEXTS, other_columns
from wherry.finetune.tasks.base import Mistake, Results, Task, tree_of
from wherry.models import LanguageModel, ModelConfig, Tree
from wherry.models.loading import outline
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

MAX_CLASSES = 10_000

_LABELS = (
    *("label_text", "label_name", "label", "labels", "category", "class", "intent", "target"),
    *("sentiment", "topic", "tag"),
)
_PAIRS = (
    *(("text", "text_pair"), ("text1", "text2"), ("text_1", "text_2"), ("text_a", "text_b")),
    *(("sentence1", "sentence2"), ("sentence_1", "sentence_2"), ("premise", "hypothesis")),
    *(("question1", "question2"), ("question", "sentence"), ("question", "passage")),
    ("query", "passage"),
)
# A new layer of labels has much further to go than the weights that were pretrained.
_NEW_LABELS_RATE = 10.0
_CONFUSIONS_SHOWN = 5
# pandas writes whole numbers as 1.0 once their column has an empty cell, and Excel may as 1E+00.
_AS_FLOAT = re.compile(r"-?\d{1,9}\.0|-?\d(\.\d+)?[eE]\+0\d")


class Unlabelled(WholeTextEncoder):
    expected = (
        "'text', or a pair such as 'premise' and 'hypothesis'. Name another with --text-column"
    )

    def label_column(self, names: Names) -> str | None:
        return names.named(self.options.label_column, *_LABELS)

    def layout(self, names: Names) -> Layout | None:
        options, label = self.options, self.label_column(names)
        if options.text_column:
            return layout_of({"text": names.first(options.text_column)})
        others = Names(other_columns(names, label))
        flagged = (options.prompt_column, options.completion_column)
        for first, second in [flagged] if options.prompt_column else _PAIRS:
            if pair := layout_of({"text": others.first(first), "second": others.first(second)}):
                return pair
        if options.prompt_column:
            return None
        only = others.given[0] if label and len(others.given) == 1 else None
        return layout_of({"text": others.first(*TEXTS) or only})

    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        texts = _texts(record, layout, place)
        if not any(map(str.strip, texts)):
            self.notes.add("example{s} with no text skipped", place)
        elif "label" not in layout:
            store.add_group([self.sequence(place, *texts)])
        elif label := _label(record[layout["label"]], layout["label"], place):
            store.add_group([self.sequence(place, *texts)], self._number(label, place))
        else:
            self.notes.add("example{s} with no label skipped", place)

    def quote(self, record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
        return [" | ".join(_texts(record, layout, place))]

    @functools.cached_property
    def _spellings(self) -> dict[str, tuple[int, Counter[str]]]:
        """Each class's number, and how often it was spelled in each way, by `_evened`."""
        return {}

    def _number(self, label: str, place: str) -> int:
        new = len(self._spellings), Counter[str]()
        number, spellings = self._spellings.setdefault(_evened(label), new)
        if number == MAX_CLASSES:
            raise ValueError(
                f"there are more than {MAX_CLASSES:,} labels, which is the limit. Name the "
                "column of classes with --label-column"
            )
        if spellings and label not in spellings:
            both = f"{label[:30]!r} in {place} and {next(iter(spellings))[:30]!r}"
            self.notes.add("pair{s} of spellings taken for one label", both)
        spellings[label] += 1
        return number

    def finish(self, store: Store) -> None:
        self.labels = [counts.most_common(1)[0][0] for _, counts in self._spellings.values()]


class Labelled(Unlabelled):
    expected = (
        "'text' with 'label' or 'category'. Name others with --text-column and --label-column, "
        "or a pair with --prompt-column and --completion-column"
    )

    def layout(self, names: Names) -> Layout | None:
        texts, label = super().layout(names), self.label_column(names)
        return (
            {**texts, "label": label} if texts and label and label not in texts.values() else None
        )


def _texts(record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
    return [as_text(record[key], key, place) for part, key in layout.items() if part != "label"]


def _label(value: object, key: str, place: str) -> str:
    if isinstance(value, list) and len(value) > 1:
        raise ValueError(f"{key!r} lists several labels, and --task classify learns one a text")
    value = next(iter(value), None) if isinstance(value, list) else value
    label = value.name if isinstance(value, Coded) else as_text(value, key, place).strip()
    return f"{float(label):.9g}" if _AS_FLOAT.fullmatch(label) else label


def _evened(label: str) -> str:
    """The same for "Card lost", "card_lost" and "card lost.", though not for "M" and "m"."""
    label = unicodedata.normalize("NFKC", label)
    return plain(label.removesuffix(".")) if len(label) > 1 else label


def _natural(label: str) -> tuple[float, str]:
    return (float(label) if re.fullmatch(r"-?\d+", label) else math.inf), label


class Classify(Task):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    batch = 32
    epochs: float = 4
    encoder = Labelled
    asking = Unlabelled
    head = "classify"
    score = "accuracy"
    #: The model's classes; the data's labels; and the class of each of those.
    _classes: Sequence[str] = ()
    _labels: Sequence[str] = ()
    _class_of = np.full(1, IGNORE)
    _is_new = True

    def learning_rate(self, config: ModelConfig) -> float:
        rate = 2e-4 * (384 / max(128, config.width)) ** 2
        return float(f"{rate * (5 if self.options.lora else 1):.1e}")

    def rate_scale(self, model: LanguageModel, name: str) -> float:
        new = self._is_new and name.startswith(f"{model.label_layer}.")
        return _NEW_LABELS_RATE / (5 if self.options.lora else 1) if new else 1.0

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:
        if not self.training:
            return
        classes, examples = len(dataset.labels), len(dataset.train)
        if classes < 2:
            raise DataError(
                f"every example has the label {listed(dataset.labels)}; give two or more"
            )
        if examples > 20 and classes > 0.9 * examples:
            raise DataError(
                f"{examples:,} examples have {classes:,} labels, such as "
                f"{listed(dataset.labels[:2])}. Name the column of classes with --label-column"
            )
        self.lengthen(dataset, steps=200, most_epochs=20)

    def outline(
        self, source: Source, dataset: Dataset, dtype: wherry.dtype | Literal["auto"]
    ) -> LanguageModel:
        own, labels = outline(source, dtype="auto").config.head.labels, dataset.labels
        if not (own or self.training):
            raise ValueError(f"{source.name} is not a classifier. Train one with --task classify.")
        self._is_new = self.training and not {*map(_evened, labels)} <= {*map(_evened, own)}
        self._classes = classes = tuple(sorted(labels, key=_natural)) if self._is_new else own
        place = {_evened(name): number for number, name in enumerate(classes)}
        if place.keys().isdisjoint(map(_evened, labels)):
            # A file may give the classes by their numbers.
            place = {str(number): number for number in range(len(classes))}
        found = [place.get(_evened(label), IGNORE) for label in labels]
        unknown = [label for label, number in zip(labels, found) if number == IGNORE]
        if labels and len(unknown) == len(labels):
            raise DataError(f"the labels are {listed(labels)}, and the model's are {listed(own)}")
        note = f"labels that the model lacks count as wrong: {listed(unknown)}"
        if unknown and note not in dataset.notes:
            dataset.notes.append(note)
        # The last entry serves the -1 of a row with no label.
        self._class_of = np.array([*found, IGNORE])
        self._labels = labels
        return super().outline(source, replace(dataset, labels=classes), dtype)

    def inputs(self, part: TreeBatch) -> tuple[Tree, Tensor, Tensor]:
        last, _ = part.last_tokens(1)
        return (
            tree_of(part),
            wherry.from_numpy(last),
            wherry.from_numpy(self._class_of[part.labels]),
        )

    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        return self.evaluate(model, tree, *inputs)[0]

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        last, classes = inputs
        logits = model.head(model.pooled(tree, last)).float()
        loss = F.cross_entropy(logits, classes, ignore_index=IGNORE, reduction="sum")
        confidence, best = logits.detach().softmax(-1).max(-1)
        return loss, best, confidence

    def answers(self, part: TreeBatch, outputs: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
        for number, best, confidence in zip(part.numbers, *(x.tolist() for x in outputs)):
            if number >= 0:
                yield {"prediction": self._classes[best], "confidence": round(confidence, 4)}

    def metrics(self, results: Results) -> dict[str, float]:
        pairs: Counter[tuple[str, str]] = Counter()
        self.mistakes.clear()
        for part, (best, _) in results:
            for number, label, guess in zip(part.numbers, part.labels, best.tolist()):
                if number >= 0:
                    known = self._class_of[label]
                    wanted = self._labels[label] if known == IGNORE else self._classes[known]
                    pairs[wanted, self._classes[guess]] += 1
                    if known != guess:
                        self.add_mistake(Mistake(int(number), wanted, self._classes[guess]))
        right: Counter[str] = Counter()
        involved: Counter[str] = Counter()
        for (wanted, given), count in pairs.items():
            right[wanted] += count * (wanted == given)
            involved[wanted] += count
            involved[given] += count
        confused = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
        self.remarks = [
            f"confused  {count:,} x {wanted} taken for {given}"
            for (wanted, given), count in confused[:_CONFUSIONS_SHOWN]
        ]
        f1 = sum(2 * right[name] / count for name, count in involved.items()) / len(involved)
        return {"accuracy": right.total() / pairs.total(), "macro_f1": f1}


TASK = Classify
