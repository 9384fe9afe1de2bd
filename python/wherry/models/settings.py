"""Checked reading of config.json, which notices the settings that nobody asked about."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

# Configs are full of notes from other tools, so an unknown key is refused only if it names a part
# of the computation. Such keys come from related architectures, where they change the logits.
_COMPUTATION = re.compile(
    r"rope|rotary|alibi|attn|attention|norm|window|softcap|logit|scal(e|ing)|multiplier|bias"
    r"|expert|moe_|clip_|residual|activation|(^|_)act(_|$)|position_emb|causal|per_layer|nope"
)
_HARMLESS = re.compile(r"^(_|output_|summary_|init|sbert_)|implementation|flash|dropout|checkpoint")


class UnsupportedModelError(ValueError):
    """The model is of a kind, or has a setting, that wherry would compute wrongly."""


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


class Settings:
    def __init__(self, values: Mapping[str, Any], where: str) -> None:
        self.values = values
        self.where = where
        self._seen: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self._seen.add(key)
        value = self.values.get(key)
        return default if value is None else value

    def ignore(self, *keys: str) -> None:
        self._seen.update(keys)

    def section(self, key: str) -> Settings:
        value = self.get(key, {})
        if not isinstance(value, dict):
            self.invalid(key, "an object")
        return Settings(value, f"{self.where}: {key}")

    def defaults(self, **values: Any) -> None:
        """A family's values for the keys that are absent; a null stays null."""
        self.values = {**values, **self.values}

    def override(self, **values: Any) -> None:
        """For a family that is read as another, whose keys mean something else."""
        self.values = {**self.values, **values}

    def count(self, key: str, default: int, limit: int = 1 << 24, *, least: int = 1) -> int:
        value = self.get(key, default)
        if type(value) is not int or not least <= value <= limit:
            self.invalid(key, f"a whole number from {least} to {limit}")
        return value

    def numbers(self, key: str) -> list[float]:
        values = self.get(key)
        if not isinstance(values, list) or not all(_is_positive(value) for value in values):
            self.invalid(key, "a list of positive numbers")
        return [float(value) for value in values]

    def each_layer(self, key: str, default: list[Any], choices: Sequence[Any]) -> list[Any]:
        """A list with one of `choices` for each layer, of which `default` has the number."""
        values = self.get(key, default)
        if not isinstance(values, list) or len(values) < len(default):
            self.invalid(key, f"a list with an item for each of the {len(default)} layers")
        if any(value not in choices for value in values):
            self.unsupported(key, f"it knows {', '.join(map(str, choices))}")
        return values[: len(default)]

    def token(self, key: str, vocab_size: int) -> int | None:
        value = self.get(key)
        return value if type(value) is int and 0 <= value < vocab_size else None

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if not _is_positive(value):
            self.invalid(key, "a positive number")
        return float(value)

    def probability(self, key: str, default: float) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 <= value < 1:
            self.invalid(key, "a number from 0 up to 1")
        return float(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if value not in (False, True):
            self.invalid(key, "true or false")
        return bool(value)

    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        value = self.get(key, default)
        if not isinstance(value, str) or value not in choices:
            self.unsupported(key, f"it knows {', '.join(choices)}")
        return value

    def invalid(self, key: str, expected: str) -> NoReturn:
        raise ValueError(f"{self.where}: {key} must be {expected}, not {self._shown(key)}")

    def unsupported(self, key: str, reason: str) -> NoReturn:
        raise UnsupportedModelError(
            f"{self.where}: wherry does not support {key} = {self._shown(key)}: {reason}"
        )

    def refuse_unknown(self, *, all_matter: bool = False) -> None:
        for key, value in self.values.items():
            neutral = not value or (value == 1 and value is not True)
            matters = all_matter or (_COMPUTATION.search(key) and not _HARMLESS.search(key))
            if key not in self._seen and matters and not neutral:
                self.unsupported(key, "it is unknown here, and would change the model's numbers")

    def _shown(self, key: str) -> str:
        text = repr(self.values.get(key))
        return text if len(text) <= 80 else text[:77] + "..."
