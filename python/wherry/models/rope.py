"""Rotary position settings, and the frequencies that they give."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from wherry.models.settings import Settings

KINDS = ("default", "linear", "llama3", "yarn")
ORIGINAL = "original_max_position_embeddings"
PARTIAL = "partial_rotary_factor"


@dataclass(frozen=True)
class Rope:
    theta: float
    kind: str = "default"
    scaling: dict[str, Any] = field(default_factory=dict)

    @property
    def amplitude(self) -> float:
        """What the cosines and sines are multiplied by."""
        return float(self.scaling.get("attention_factor", 1.0))

    @property
    def long_after(self) -> int | None:
        """LongRoPE gives other frequencies to a text of more tokens than this."""
        varies = self.scaling.get("short_factor") != self.scaling.get("long_factor")
        return int(self.scaling[ORIGINAL]) if varies else None

    def channels(self, head_dim: int) -> int:
        """How many of a head's channels, from the first, are paired up and turned."""
        if self.kind == "proportional":
            return head_dim
        return int(head_dim * self.scaling.get(PARTIAL, 1.0))

    def frequencies(self, head_dim: int, long: bool = False) -> list[float]:
        """Radians per position, for each pair of channels."""
        channels = self.channels(head_dim)
        result = []
        for pair in range(channels // 2):
            plain = self.theta ** (-2 * pair / channels)
            if self.kind == "longrope":
                result.append(plain / self.scaling["long_factor" if long else "short_factor"][pair])
            elif self.kind == "proportional" and pair >= self.scaling[PARTIAL] * head_dim // 2:
                result.append(0.0)
            else:
                share = min(1.0, max(0.0, self._stretched_share(pair, plain, channels)))
                result.append(plain * (1 - share + share / self.scaling.get("factor", 1.0)))
        return result

    def _stretched_share(self, pair: int, frequency: float, channels: int) -> float:
        """0 for a pair that keeps its frequency, 1 for one slowed by the whole factor."""
        scaling: dict[str, float] = self.scaling
        if self.kind == "llama3":
            turns = scaling[ORIGINAL] * frequency / math.tau
            low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
            return (high - turns) / (high - low) if high > low else float(turns < low)
        if self.kind == "yarn":
            # The pairs that turn beta_fast and beta_slow times over the original context.
            first, last = (
                channels / 2 * math.log(scaling[ORIGINAL] / (math.tau * scaling[beta]), self.theta)
                for beta in ("beta_fast", "beta_slow")
            )
            if scaling["truncate"]:
                first, last = math.floor(first), math.ceil(last)
            first, last = max(first, 0), min(last, channels - 1)
            return (pair - first) / (last - first or 0.001)
        return float(self.kind in ("linear", "proportional"))


def read_rope(
    settings: Settings,
    context: int,
    *,
    theta: float = 10000.0,
    partial: float | None = None,
    kinds: Collection[str] = KINDS,
) -> Rope:
    """Reads `rope_theta` with `rope_scaling`, or the newer `rope_parameters`.

    `partial` is the default share of a head that turns, in a family that can turn only a part.
    """
    settings.ignore("rope_scaling", "rope_parameters", ORIGINAL)
    inner = settings.section(
        "rope_scaling" if settings.values.get("rope_scaling") else "rope_parameters"
    )
    theta = inner.number("rope_theta", settings.number("rope_theta", theta))
    if theta <= 1:
        (inner if "rope_theta" in inner.values else settings).invalid("rope_theta", "above 1")
    # The mrope keys give images other positions; a text has the same in every section.
    inner.ignore("type", "rope_type", "finetuned", ORIGINAL, "mrope_section", "mrope_interleaved")
    kind = inner.choice("rope_type" if "rope_type" in inner.values else "type", "default", kinds)
    scaling: dict[str, Any] = {}
    if kind not in ("default", "longrope"):
        scaling["factor"] = inner.number("factor", 1.0 if kind == "proportional" else None)
    if kind in ("llama3", "yarn", "longrope"):
        scaling[ORIGINAL] = settings.count(ORIGINAL, inner.count(ORIGINAL, context))
    if kind == "llama3":
        scaling.update({key: inner.number(key) for key in ("low_freq_factor", "high_freq_factor")})
    if kind == "yarn":
        usual = 1 + 0.1 * math.log(max(1.0, scaling["factor"]))
        scaling["attention_factor"] = inner.number("attention_factor", usual)
        scaling["beta_fast"] = inner.number("beta_fast", 32)
        scaling["beta_slow"] = inner.number("beta_slow", 1)
        scaling["truncate"] = inner.flag("truncate", True)
    if kind == "longrope":
        factor = max(1.0, inner.number("factor", context / scaling[ORIGINAL]))
        usual = math.sqrt(1 + math.log(factor, max(2, scaling[ORIGINAL])))
        scaling["attention_factor"] = inner.number("attention_factor", usual)
        scaling.update({key: inner.numbers(key) for key in ("short_factor", "long_factor")})
    if partial is not None or kind == "proportional":
        share = inner.number(PARTIAL, settings.number(PARTIAL, partial or 1.0))
        if share > 1:
            (inner if PARTIAL in inner.values else settings).invalid(PARTIAL, "at most 1")
        if share < 1 or kind == "proportional":
            scaling[PARTIAL] = share
    inner.refuse_unknown(all_matter=True)
    return Rope(theta, kind, scaling)


def read_layer_rope(
    settings: Settings,
    layer_type: str,
    theta: float,
    *,
    scaled: bool = False,
    kinds: Collection[str] = KINDS,
) -> Rope:
    """From `rope_parameters` that have a part for each type of layer.

    With `scaled`, the older `rope_scaling` applies to this type too.
    """
    own = settings.section("rope_parameters").section(layer_type).values
    older = settings.section("rope_scaling").values
    values = {"rope_parameters": {**own, **(older if scaled else {})}}
    context = settings.count("max_position_embeddings", 131072, 1 << 30)
    return read_rope(Settings(values, settings.where), context, theta=theta, kinds=kinds)


def check_rope(rope: Rope, head_dim: int, where: str) -> None:
    channels = rope.channels(head_dim)
    if channels % 2 or not channels:
        raise ValueError(f"{where}: rotary positions need an even head_dim, not {channels}")
    for key in ("short_factor", "long_factor"):
        if key in rope.scaling and len(rope.scaling[key]) != channels // 2:
            raise ValueError(
                f"{where}: {key} must hold {channels // 2} numbers, not {len(rope.scaling[key])}"
            )
