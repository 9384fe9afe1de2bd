"""What a task tells the loop. Budgets, accumulation, checkpoints and ranks are the loop's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal

import wherry
from wherry import Tensor
from wherry.finetune.data import Batch, Dataset
from wherry.finetune.options import Options
from wherry.models import LanguageModel, ModelConfig, save_pretrained
from wherry.models.loading import load_weights, outline
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer


class Task(ABC):
    """One run's task. The class attributes are its defaults for the options of those names."""

    epochs: float = 3
    length = 512

    def __init__(self, options: Options) -> None:
        self.options = options

    def learning_rate(self, config: ModelConfig) -> float:
        # Adam's best rate falls as 1 / width; adapters start at zero, and want a higher one.
        return float(f"{(0.5 if self.options.lora else 0.1) / max(64, config.width):.1e}")

    def outline(
        self, source: Source, dataset: Dataset, dtype: wherry.dtype | Literal["auto"]
    ) -> LanguageModel:
        """The model with the task's head, and parameters that are untouched."""
        return outline(source, dtype=dtype, dropout=self.options.dropout)

    def load(self, model: LanguageModel) -> None:
        """Fills the outline with the weights that training starts from."""
        load_weights(model)

    @abstractmethod
    def inputs(self, part: Batch) -> tuple[Tensor, ...]:
        """The operands of `loss`, for examples that are computed at once."""

    @abstractmethod
    def loss(self, model: LanguageModel, *inputs: Any) -> Tensor:
        """The part's loss, summed."""

    @abstractmethod
    def weight(self, batch: Batch) -> int:
        """What a step's summed loss is divided by."""

    def save(self, model: LanguageModel, tokenizer: Tokenizer, folder: Path) -> None:
        save_pretrained(model, folder, tokenizer)
