"""Chooses the next token from a row of logits."""

import dataclasses
import math
import random
from collections.abc import Collection, Mapping
from typing import Any

import wherry
from wherry import Tensor


@dataclasses.dataclass(frozen=True)
class Sampling:
    """transformers' settings of these names, applied in its order. A temperature of 0 is greedy."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")
        if self.top_p > 1:
            raise ValueError(f"top_p must be from 0 to 1, not {self.top_p}")
        if self.repetition_penalty == 0:
            raise ValueError("repetition_penalty must be above 0")

    @staticmethod
    def of(config: Mapping[str, Any], **given: float | None) -> "Sampling":
        """The settings given, and for the rest those of a model's generation_config.json."""
        chosen = {name: value for name, value in given.items() if value is not None}
        names = (field.name for field in dataclasses.fields(Sampling))
        # These are transformers' defaults. A null is how a file switches top_k off.
        values = {"temperature": 1.0, "top_k": 0 if "top_k" in config else 50}
        values |= {name: config[name] for name in names if config.get(name) is not None}
        if not (config.get("do_sample") or chosen.keys() & {"top_k", "top_p"}):
            values["temperature"] = 0.0
        return Sampling(**(values | chosen))  # type: ignore[arg-type]

    @property
    def is_greedy(self) -> bool:
        # Dividing by a smaller temperature would give 0 / 0 in float32.
        return self.temperature < 1e-30

    def choose(self, logits: Tensor, seen: Collection[int], generator: random.Random) -> int:
        if self.repetition_penalty != 1:
            ids, penalty = wherry.tensor(sorted(seen)), self.repetition_penalty
            old = logits.index_select(0, ids)
            logits = logits.scatter(0, ids, wherry.where(old < 0, old * penalty, old / penalty))
        highest = float(logits.max())
        if not math.isfinite(highest):
            raise FloatingPointError("the model's logits are not finite: its weights are damaged")
        if self.is_greedy:
            return int(logits.argmax())

        order = None
        if self.top_k:
            logits, order = logits.topk(min(int(self.top_k), len(logits)))
        shares = ((logits - highest) / self.temperature).softmax(0)
        if order is None and self.top_p < 1:
            # The others total less than what top_p leaves out, so they need no sorting.
            likely = int((shares >= (1 - self.top_p) / len(shares)).sum())
            shares, order = shares.topk(max(1, likely))
        totals = shares.double().cumsum(0)
        # The token that takes the total past top_p is the last one kept.
        last = min(int((totals < self.top_p).sum()), totals.numel() - 1)
        place = min(int((totals <= generator.random() * float(totals[last])).sum()), last)
        return place if order is None else int(order[place])
