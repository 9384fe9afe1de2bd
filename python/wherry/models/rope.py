"""Rotary position settings, and the frequencies that they give."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from wherry.models.settings import Settings

KINDS = ("default", "linear", "llama3", "yarn")
_ORIGINAL = "original_max_position_embeddings"


@dataclass(frozen=True)
class Rope:
    theta: float
    kind: str = "default"
    scaling: dict[str, float] = field(default_factory=dict)

    @property
    def amplitude(self) -> float:
        """What the cosines and sines are multiplied by."""
        return self.scaling.get("attention_factor", 1.0)

    def frequencies(self, head_dim: int) -> list[float]:
        """Radians per position, for each pair of channels."""
        result = []
        for pair in range(head_dim // 2):
            plain = self.theta ** (-2 * pair / head_dim)
            share = min(1.0, max(0.0, self._stretched_share(pair, plain, head_dim)))
            result.append(plain * (1 - share + share / self.scaling.get("factor", 1.0)))
        return result

    def _stretched_share(self, pair: int, frequency: float, head_dim: int) -> float:
        """0 for a pair that keeps its frequency, 1 for one slowed by the whole factor."""
        scaling = self.scaling
        if self.kind == "llama3":
            turns = scaling[_ORIGINAL] * frequency / math.tau
            low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
            return (high - turns) / (high - low) if high > low else float(turns < low)
        if self.kind == "yarn":
            # The pairs that turn beta_fast and beta_slow times over the original context.
            first, last = (
                head_dim / 2 * math.log(scaling[_ORIGINAL] / (math.tau * scaling[beta]), self.theta)
                for beta in ("beta_fast", "beta_slow")
            )
            if scaling["truncate"]:
                first, last = math.floor(first), math.ceil(last)
            first, last = max(first, 0), min(last, head_dim - 1)
            return (pair - first) / (last - first or 0.001)
        return float(self.kind == "linear")


def read_rope(settings: Settings, context: int) -> Rope:
    """Reads `rope_theta` with `rope_scaling`, or the newer `rope_parameters`."""
    settings.ignore("rope_scaling", "rope_parameters", _ORIGINAL)
    key = "rope_scaling" if settings.values.get("rope_scaling") else "rope_parameters"
    if not isinstance(settings.get(key, {}), dict):
        settings.invalid(key, "an object")
    inner = Settings(settings.get(key, {}), f"{settings.where}: {key}")
    theta = inner.number("rope_theta", settings.number("rope_theta", 10000.0))
    if theta <= 1:
        (inner if "rope_theta" in inner.values else settings).invalid("rope_theta", "above 1")
    inner.ignore("type", "rope_type", "finetuned", _ORIGINAL)
    kind = inner.choice("rope_type" if "rope_type" in inner.values else "type", "default", KINDS)
    scaling: dict[str, float] = {}
    if kind != "default":
        scaling["factor"] = inner.number("factor")
    if kind in ("llama3", "yarn"):
        scaling[_ORIGINAL] = settings.count(_ORIGINAL, inner.count(_ORIGINAL, context))
    if kind == "llama3":
        scaling.update({key: inner.number(key) for key in ("low_freq_factor", "high_freq_factor")})
    if kind == "yarn":
        usual = 1 + 0.1 * math.log(max(1.0, scaling["factor"]))
        scaling["attention_factor"] = inner.number("attention_factor", usual)
        scaling["beta_fast"] = inner.number("beta_fast", 32)
        scaling["beta_slow"] = inner.number("beta_slow", 1)
        scaling["truncate"] = inner.flag("truncate", True)
    inner.refuse_unknown(all_matter=True)
    return Rope(theta, kind, scaling)
