"""What a task tells the loop. Budgets, accumulation, checkpoints and ranks are the loop's."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import wherry
from wherry import Tensor
from wherry.finetune.data import Dataset, Encoder, Split, TextEncoder, TreeBatch, TreeStep, prepare
from wherry.finetune.data.prompts import PromptEncoder
from wherry.finetune.options import DEFAULT_MODEL, Options
from wherry.models import LanguageModel, ModelConfig, Tree, save_pretrained
from wherry.models.config import HeadKind
from wherry.models.loading import load_weights, outline
from wherry.models.saving import Tokenizer as SavedTokenizer
from wherry.models.source import Source
from wherry.models.storage import Dtype
from wherry.tokenizer import Tokenizer

Results = Iterator[tuple[TreeBatch, Sequence[Tensor]]]
"""Every rank's parts, each with what `Task.evaluate` gave for it after the loss."""

_MISTAKES_KEPT = 5
# Below this share of the vocabulary, training the changes of some rows takes less than all rows.
_FEW_TOKENS = 0.7


class Quote(NamedTuple):
    """One of an example's texts, by its place in `Encoder.quote`."""

    number: int
    text: int


class Mistake(NamedTuple):
    """An example's number, the right answer and the model's. None has yet to be generated."""

    number: int
    expected: str | Quote | None = None
    answer: str | Quote | None = None


def tree_of(part: TreeBatch) -> Tree:
    return Tree(*map(wherry.from_numpy, (part.tokens, part.positions, part.ends, part.segments)))


def saved_dtype(options: Options) -> Dtype:
    return "auto" if options.save_dtype == "auto" else getattr(wherry, options.save_dtype)


class Task(ABC):
    """One run's task. `model`, `batch`, `epochs` and `length` are its defaults."""

    model = DEFAULT_MODEL
    batch = 8
    epochs: float = 3
    length = 512
    #: The columns that it reads, and how they become examples.
    encoder: type[Encoder] = TextEncoder
    #: The same for `wherry predict`, whose records need no answer.
    asking: type[Encoder] = PromptEncoder
    head: HeadKind = "generate"
    #: The metric that `--keep best` wants highest. Without one, it wants the lowest loss.
    score: str | None = None
    #: Whether the loss rests on what `start` finds.
    needs_base = False
    #: Whether an example's loss depends on the others of its batch, so that its size matters.
    compares_examples = False

    def __init__(self, options: Options) -> None:
        self.options = options
        #: Whatever `start` finds that the task needs again after a resume. Checkpoints keep it.
        self.state: dict[str, Tensor] = {}
        #: The tokens that must be learned even if pretraining never saw them, by their text.
        self.stop_tokens: dict[int, str] = {}
        #: False where a model is only scored or asked. Then it may have no base.
        self.training = self.has_base = True
        #: This rank and the number of ranks, while `loss` or `evaluate` runs.
        self.place = (0, 1)
        #: What `metrics` last found besides: a few wrong answers, and lines for a person.
        self.mistakes: list[Mistake] = []
        self.remarks: list[str] = []

    def learning_rate(self, config: ModelConfig) -> float:
        # Adam's best rate falls as 1 / width; adapters start at zero, and want a higher one.
        return float(f"{(0.5 if self.options.lora else 0.1) / max(64, config.width):.1e}")

    def rate_scale(self, model: LanguageModel, name: str) -> float:
        """A parameter's learning rate, as a multiple of the run's."""
        return 1.0

    def usual_length(self, source: Source) -> int:
        return self.length

    def read(
        self,
        tokenizer: Tokenizer,
        config: ModelConfig,
        length: int,
        scratch: Path | None,
        status: Callable[[str], None],
    ) -> Dataset:
        options = self.options.data_options
        return prepare(options, tokenizer, length, scratch, config.vocab_size, status, self.encoder)

    def inspect(self, dataset: Dataset, tokenizer: Tokenizer) -> None:  # noqa: B027
        """Called after `read`, and before the tokenizer's vocabulary is released."""

    def lengthen(self, dataset: Dataset, steps: int, most_epochs: int) -> None:
        """Gives a small file more epochs by default, so that its run has so many steps."""
        each = math.ceil(len(dataset.train) / (self.options.batch * self.options.accumulate))
        self.epochs = min(most_epochs, max(self.epochs, math.ceil(steps / max(1, each))))

    def outline(
        self, source: Source, dataset: Dataset, dtype: wherry.dtype | Literal["auto"]
    ) -> LanguageModel:
        """The model with the task's head, and parameters that are untouched."""
        options, labels = self.options, dataset.labels or None
        model = outline(
            source,
            dtype=dtype,
            dropout=options.dropout,
            quantize=options.quantize,
            head=self.head,
            labels=labels,
        )
        model.longest = max(split.store.longest for split in (dataset.train, dataset.held_out))
        # Where no head scores them, the tokens that the data lacks never get a gradient.
        if self.head != "generate" and model.embedding.weight.requires_grad:
            used = dataset.train.store.vocabulary
            if len(used) < _FEW_TOKENS * model.config.vocab_size:
                model.embedding.train_only(used.tolist())
        return model

    def load(self, model: LanguageModel) -> None:
        """Fills the outline with the weights that training starts from."""
        if (changes := model.embedding.changes) is not None:
            changes.detach().zero_()
        load_weights(model)

    def start(self, dataset: Dataset, run: Callable[[Split], Results]) -> None:  # noqa: B027
        """Called with the examples that the run reaches. `run` evaluates the model as it came."""

    @abstractmethod
    def inputs(self, part: TreeBatch) -> tuple[Tree, *tuple[Tensor, ...]]:
        """The operands of `loss` and `evaluate`. Their shapes must follow from the part's."""

    @abstractmethod
    def loss(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> Tensor:
        """The part's loss, summed. A part of nothing but padding has a loss of zero."""

    def weight(self, step: TreeStep) -> int:
        """What a step's summed loss is divided by."""
        return step.examples

    def evaluate(self, model: LanguageModel, tree: Tree, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The summed loss, then whatever `metrics` needs."""
        return (self.loss(model, tree, *inputs),)

    def metrics(self, results: Results) -> dict[str, float]:
        """Scores beside the loss, by name."""
        return {}

    def add_mistake(self, mistake: Mistake) -> None:
        """Keeps a few from all over the file, which may be sorted by class."""
        self.mistakes.append(mistake)
        self.mistakes.sort(key=lambda kept: zlib.crc32(b"%d" % kept.number))
        del self.mistakes[_MISTAKES_KEPT:]

    def answers(self, part: TreeBatch, outputs: Sequence[Tensor]) -> Iterator[dict[str, Any]]:
        """The columns that `wherry predict` adds to each row, for a model that writes no text."""
        return iter(())

    def save(self, model: LanguageModel, tokenizer: SavedTokenizer, folder: Path) -> None:
        dtype, merge = saved_dtype(self.options), not self.options.no_merge
        save_pretrained(model, folder, tokenizer, dtype=dtype, merge=merge)
